!> The whole Fortran API of memferry. The module memferry_mpi is used on its own.
!>
!> Procedures are named and wait as their namesakes in the C API do. Sizes count bytes, in 64-bit integers. `stat` and
!> `errmsg` behave as in `allocate`. A call that fills in a handle first releases the one that the variable held.
module memferry
  use memferry_array
  use memferry_buffer
  use memferry_device
  use memferry_handle
  use memferry_kernel
  use memferry_message
  use memferry_native
  use memferry_scratch
  use memferry_status
  use memferry_team
  implicit none
  public
  private :: c_buffer, c_string, check_lent, fail, for_all_ranks, from_c_string, hand_over, report
end module memferry
