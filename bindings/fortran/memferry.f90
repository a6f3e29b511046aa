!> The whole Fortran API of memferry. The module memferry_mpi is used on its own.
!>
!> Procedures are named and wait as their namesakes in the C API do. Sizes count bytes. A size, count or index that is
!> declared `class(*)` or `type(*)` takes an integer of any kind. `stat` and `errmsg` behave as in `allocate`. A call
!> that fills in a handle first releases the one that the variable held. Pass optional arguments by keyword, since a
!> release may add some.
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
  private :: bytes_of, c_buffer, c_flag, c_of, c_string, choose_device, count_of, counts_of, end_ticket, fortran_bytes
  private :: fortran_element, from_c_string, hand_over, is_live, length_at, new_ticket, object, outcome, report
  private :: c_buffer_release, share_device
end module memferry
