!> The whole Fortran API of memferry. The module memferry_mpi is used on its own.
!>
!> Procedures are named and wait as their namesakes in the C API do. Sizes count bytes, in 64-bit integers. `stat` and
!> `errmsg` behave as in `allocate`. A call that fills in a handle first releases the one that the variable held. Pass
!> optional arguments by keyword, since a release may add some.
module memferry
  use memferry_array
  use memferry_buffer
  use memferry_copy
  use memferry_device
  use memferry_file
  use memferry_handle
  use memferry_kernel
  use memferry_message
  use memferry_native
  use memferry_request
  use memferry_scratch
  use memferry_status
  use memferry_stream
  use memferry_team
  use memferry_transfer
  implicit none
  public
  private :: c_buffer, c_bytes_of, c_flag, c_stream_device, c_stream_sync, c_string, check_lent, choose_device
  private :: fail, for_all_ranks, from_c_string, hand_over, length_at, report, share_device, started
end module memferry
