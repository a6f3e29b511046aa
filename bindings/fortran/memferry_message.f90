!> Buffers between the ranks of a team. An operation begins after the work queued so far on its stream, and a send
!> finishes only once its receive has been started.
module memferry_message
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_request
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_send, mfy_receive, mfy_exchange, mfy_all_reduce
  public :: mfy_start_send, mfy_start_receive, mfy_start_all_reduce

  !> In place of a rank, as at the edge of a domain: nothing is sent or received. On MPI, so is MPI_PROC_NULL.
  integer(c_int), parameter, public :: mfy_no_rank = ibset(0_c_int, 31)
  integer(c_int), parameter, public :: &
    mfy_reduction_sum = 0, mfy_reduction_product = 1, mfy_reduction_minimum = 2, mfy_reduction_maximum = 3

  type, bind(c), public :: mfy_dtype
    integer(c_int8_t) :: code, bits
    integer(c_int16_t) :: lanes = 1
  end type
  !> The complex types are named for the bits of both parts.
  type(mfy_dtype), parameter, public :: &
    mfy_int8 = mfy_dtype(0, 8), mfy_int16 = mfy_dtype(0, 16), mfy_int32 = mfy_dtype(0, 32), &
    mfy_int64 = mfy_dtype(0, 64), mfy_float32 = mfy_dtype(2, 32), mfy_float64 = mfy_dtype(2, 64), &
    mfy_complex64 = mfy_dtype(5, 64), mfy_complex128 = mfy_dtype(5, ibset(0_c_int8_t, 7))

  type, bind(c) :: message_options
    integer(c_int64_t) :: struct_size = 0
    integer(c_int) :: tag = 0, route = 0
  end type

  interface
    integer(c_int) function c_send(team, stream, source, to, options, transfer) bind(c, name="mfy_send")
      import
      type(c_ptr), value :: team, stream
      type(c_buffer), value :: source
      integer(c_int), value :: to
      type(message_options), intent(in) :: options
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_receive(team, stream, destination, from, options, transfer) bind(c, name="mfy_receive")
      import
      type(c_ptr), value :: team, stream
      type(c_buffer), value :: destination
      integer(c_int), value :: from
      type(message_options), intent(in) :: options
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_exchange(team, stream, source, to, destination, from, options, transfer) &
      bind(c, name="mfy_exchange")
      import
      type(c_ptr), value :: team, stream
      type(c_buffer), value :: source, destination
      integer(c_int), value :: to, from
      type(message_options), intent(in) :: options
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_all_reduce(team, stream, values, dtype, reduction, options, transfer) &
      bind(c, name="mfy_all_reduce")
      import
      type(c_ptr), value :: team, stream, options
      type(c_buffer), value :: values
      type(mfy_dtype), value :: dtype
      integer(c_int), value :: reduction
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_start_send(team, stream, source, to, options, request) bind(c, name="mfy_start_send")
      import
      type(c_ptr), value :: team, stream
      type(c_buffer), value :: source
      integer(c_int), value :: to
      type(message_options), intent(in) :: options
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_start_receive(team, stream, destination, from, options, request) &
      bind(c, name="mfy_start_receive")
      import
      type(c_ptr), value :: team, stream
      type(c_buffer), value :: destination
      integer(c_int), value :: from
      type(message_options), intent(in) :: options
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_start_all_reduce(team, stream, values, dtype, reduction, options, request) &
      bind(c, name="mfy_start_all_reduce")
      import
      type(c_ptr), value :: team, stream, options
      type(c_buffer), value :: values
      type(mfy_dtype), value :: dtype
      integer(c_int), value :: reduction
      type(c_ptr), intent(inout) :: request
    end function
  end interface

contains

  !> Returns when the source may be changed.
  subroutine mfy_send(team, stream, source, to, tag, transfer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source
    integer(c_int), intent(in) :: to
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = check_lent(source)
    if (status == mfy_ok) then
      status = c_send(team%c_handle, stream%c_handle, source%c_handle, to, tagged(tag), transfer)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Returns when the data is there.
  subroutine mfy_receive(team, stream, destination, from, tag, transfer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: destination
    integer(c_int), intent(in) :: from
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = check_lent(destination)
    if (status == mfy_ok) then
      status = c_receive(team%c_handle, stream%c_handle, destination%c_handle, from, tagged(tag), transfer)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Both at once, so that neighbours cannot deadlock. `transfer` is that of the receive.
  subroutine mfy_exchange(team, stream, source, to, destination, from, tag, transfer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    integer(c_int), intent(in) :: to, from
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = check_lent(source, destination)
    if (status == mfy_ok) then
      status = c_exchange(team%c_handle, stream%c_handle, source%c_handle, to, destination%c_handle, from, &
                          tagged(tag), transfer)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Collective, in place. Returns when the result is there.
  subroutine mfy_all_reduce(team, stream, values, dtype, reduction, transfer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: values
    type(mfy_dtype), intent(in) :: dtype
    integer(c_int), intent(in) :: reduction
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = c_all_reduce(team%c_handle, stream%c_handle, for_all_ranks(values), dtype, reduction, c_null_ptr, &
                          transfer)
    if (check_lent(values) /= mfy_ok) status = mfy_error_not_found
    call report(status, stat, errmsg)
  end subroutine

  !> mfy_send without waiting, not even for the stream.
  subroutine mfy_start_send(team, stream, source, to, request, tag, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source
    integer(c_int), intent(in) :: to
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(in), optional :: tag
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = check_lent(source)
    if (status == mfy_ok) then
      status = c_start_send(team%c_handle, stream%c_handle, source%c_handle, to, tagged(tag), made)
    end if
    call started(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_receive without waiting.
  subroutine mfy_start_receive(team, stream, destination, from, request, tag, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: destination
    integer(c_int), intent(in) :: from
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(in), optional :: tag
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = check_lent(destination)
    if (status == mfy_ok) then
      status = c_start_receive(team%c_handle, stream%c_handle, destination%c_handle, from, tagged(tag), made)
    end if
    call started(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_all_reduce without waiting. A bad argument is reported by the request, on every rank.
  subroutine mfy_start_all_reduce(team, stream, values, dtype, reduction, request, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: values
    type(mfy_dtype), intent(in) :: dtype
    integer(c_int), intent(in) :: reduction
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_start_all_reduce(team%c_handle, stream%c_handle, for_all_ranks(values), dtype, reduction, c_null_ptr, &
                                made)
    call started(status, made, request, stat, errmsg)
  end subroutine

  type(message_options) function tagged(tag) result(options)
    integer(c_int), intent(in), optional :: tag
    options%struct_size = c_sizeof(options)
    if (present(tag)) options%tag = tag
  end function
end module memferry_message
