!> Messages between the ranks of a team. What is sent, received or reduced is an mfy_buffer, or the device's side of any
!> section of a mapped array. An operation begins after the work queued so far on its stream, and a send finishes only
!> once its receive has been started. The procedures are bind(c), for the reason that memferry_array gives.
module memferry_message
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_send, mfy_receive, mfy_exchange, mfy_all_reduce
  public :: mfy_start_send, mfy_start_receive, mfy_start_all_reduce, mfy_team_progress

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

  logical(c_bool), parameter :: sending = .true., receiving = .false.

  interface
    integer(c_int) function c_message(team, stream, sends, given, peer, tag, transfer, request) &
      bind(c, name="mfy_fortran_message")
      import
      type(c_ptr), value :: team, stream
      logical(c_bool), value :: sends
      type(*), target :: given(..)
      integer(c_int), value :: peer
      integer(c_int), intent(in), optional :: tag
      type(mfy_transfer), intent(inout), optional :: transfer
      type(c_ptr), intent(inout), optional :: request
    end function
    integer(c_int) function c_exchange(team, stream, source, to, destination, from, tag, transfer) &
      bind(c, name="mfy_fortran_exchange")
      import
      type(c_ptr), value :: team, stream
      type(*), target :: source(..), destination(..)
      integer(c_int), value :: to, from
      integer(c_int), intent(in), optional :: tag
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_all_reduce(team, stream, values, dtype, reduction, transfer, request) &
      bind(c, name="mfy_fortran_all_reduce")
      import
      type(c_ptr), value :: team, stream
      type(*), target :: values(..)
      type(mfy_dtype), value :: dtype
      integer(c_int), value :: reduction
      type(mfy_transfer), intent(inout), optional :: transfer
      type(c_ptr), intent(inout), optional :: request
    end function
    integer(c_int) function c_progress(team) bind(c, name="mfy_team_progress")
      import
      type(c_ptr), value :: team
    end function
  end interface

contains

  !> Returns when the source may be changed.
  subroutine mfy_send(team, stream, source, to, tag, transfer, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: source(..)
    integer(c_int), intent(in) :: to
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_message(c_of(team), c_of(stream), sending, source, to, tag, transfer), stat, errmsg)
  end subroutine

  !> Returns when the data is there.
  subroutine mfy_receive(team, stream, destination, from, tag, transfer, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: destination(..)
    integer(c_int), intent(in) :: from
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_message(c_of(team), c_of(stream), receiving, destination, from, tag, transfer), stat, errmsg)
  end subroutine

  !> Both at once, so that neighbours cannot deadlock. `transfer` is that of the receive.
  subroutine mfy_exchange(team, stream, source, to, destination, from, tag, transfer, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: source(..), destination(..)
    integer(c_int), intent(in) :: to, from
    integer(c_int), intent(in), optional :: tag
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_exchange(c_of(team), c_of(stream), source, to, destination, from, tag, transfer), stat, errmsg)
  end subroutine

  !> Collective, in place. Returns when the result is there.
  subroutine mfy_all_reduce(team, stream, values, dtype, reduction, transfer, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: values(..)
    type(mfy_dtype), intent(in) :: dtype
    integer(c_int), intent(in) :: reduction
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_all_reduce(c_of(team), c_of(stream), values, dtype, reduction, transfer), stat, errmsg)
  end subroutine

  !> mfy_send without waiting, not even for the stream.
  subroutine mfy_start_send(team, stream, source, to, request, tag, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: source(..)
    integer(c_int), intent(in) :: to
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(in), optional :: tag
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_message(c_of(team), c_of(stream), sending, source, to, tag, request=made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_receive without waiting.
  subroutine mfy_start_receive(team, stream, destination, from, request, tag, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: destination(..)
    integer(c_int), intent(in) :: from
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(in), optional :: tag
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_message(c_of(team), c_of(stream), receiving, destination, from, tag, request=made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_all_reduce without waiting. A bad argument fails every rank's request. One that is stale, not mapped or of
  !> another type is also reported at once.
  subroutine mfy_start_all_reduce(team, stream, values, dtype, reduction, request, stat, errmsg) bind(c, name="")
    type(mfy_team), intent(in) :: team
    type(mfy_stream), intent(in) :: stream
    type(*), target :: values(..)
    type(mfy_dtype), intent(in) :: dtype
    integer(c_int), intent(in) :: reduction
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_all_reduce(c_of(team), c_of(stream), values, dtype, reduction, request=made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> Advances the team's operations, and does not wait. For long stretches with no other call of memferry's.
  subroutine mfy_team_progress(team, stat, errmsg)
    type(mfy_team), intent(in) :: team
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_progress(c_of(team)), stat, errmsg)
  end subroutine
end module memferry_message
