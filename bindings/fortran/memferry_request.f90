!> Work in the background: copies, reads and writes of files, and messages. It begins after what is queued so far on
!> its stream. Later work does not wait for it, and its memory must be left alone until it has finished.
module memferry_request
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_request_ready, mfy_request_wait, mfy_request_wait_for, mfy_request_wait_all, mfy_request_cancel
  public :: mfy_request_get_progress, mfy_stream_wait_request

  interface
    integer(c_int) function c_wait(request, transfer) bind(c, name="mfy_request_wait")
      import
      type(c_ptr), value :: request
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_wait_for(request, timeout_ns, ready) bind(c, name="mfy_request_wait_for")
      import
      type(c_ptr), value :: request
      integer(c_int64_t), value :: timeout_ns
      logical(c_bool), intent(inout) :: ready
    end function
    integer(c_int) function c_wait_all(requests, count, transfers) bind(c, name="mfy_request_wait_all")
      import
      type(c_ptr), intent(in) :: requests(*)
      integer(c_int64_t), value :: count
      type(c_ptr), value :: transfers
    end function
    integer(c_int) function c_cancel(request) bind(c, name="mfy_request_cancel")
      import
      type(c_ptr), value :: request
    end function
    integer(c_int) function c_get_progress(request, done, total) bind(c, name="mfy_request_get_progress")
      import
      type(c_ptr), value :: request
      integer(c_int64_t), intent(inout) :: done, total
    end function
    integer(c_int) function c_stream_wait(stream, request) bind(c, name="mfy_stream_wait_request")
      import
      type(c_ptr), value :: stream, request
    end function
  end interface

contains

  !> Does not wait. For a message, it advances all the team's operations.
  subroutine mfy_request_ready(request, ready, stat, errmsg)
    type(mfy_request), intent(in) :: request
    logical, intent(out) :: ready
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call mfy_request_wait_for(request, 0_c_int64_t, ready, stat, errmsg)
  end subroutine

  !> It can be repeated, so the request is still to be released.
  subroutine mfy_request_wait(request, transfer, stat, errmsg)
    type(mfy_request), intent(in) :: request
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_wait(c_of(request), transfer), stat, errmsg)
  end subroutine

  !> The same, but gives up after the timeout, with `ready` false.
  subroutine mfy_request_wait_for(request, timeout_ns, ready, stat, errmsg)
    type(mfy_request), intent(in) :: request
    class(*), intent(in) :: timeout_ns
    logical, intent(out) :: ready
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical(c_bool) :: answer
    answer = .false.
    call report(c_wait_for(c_of(request), max(count_of(timeout_ns), 0_c_int64_t), answer), stat, errmsg)
    ready = answer
  end subroutine

  !> Waits for all of them, whatever fails, and then reports the first failure. Unused ones are skipped.
  subroutine mfy_request_wait_all(requests, stat, errmsg)
    type(mfy_request), intent(in) :: requests(:)
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: handles(size(requests))
    integer(c_int64_t) :: count
    integer :: i
    count = 0
    do i = 1, size(requests)
      handles(count + 1) = c_of(requests(i))
      if (c_associated(handles(count + 1))) count = count + 1
    end do
    call report(c_wait_all(handles, count, c_null_ptr), stat, errmsg)
  end subroutine

  !> Asks a transfer to stop, and does not wait for that. It then fails with mfy_error_cancelled, unless it was as good
  !> as done.
  subroutine mfy_request_cancel(request, stat, errmsg)
    type(mfy_request), intent(in) :: request
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_cancel(c_of(request)), stat, errmsg)
  end subroutine

  !> In bytes. Never waits.
  subroutine mfy_request_get_progress(request, done, total, stat, errmsg)
    type(mfy_request), intent(in) :: request
    integer(c_int64_t), intent(out) :: done, total
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    done = 0
    total = 0
    call report(c_get_progress(c_of(request), done, total), stat, errmsg)
  end subroutine

  !> Orders the stream's later work after the request. The caller waits until only a device has work left on it.
  subroutine mfy_stream_wait_request(stream, request, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_request), intent(in) :: request
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_wait(c_of(stream), c_of(request)), stat, errmsg)
  end subroutine
end module memferry_request
