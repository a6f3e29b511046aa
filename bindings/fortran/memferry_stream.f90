!> Streams, which run work in order, and events, which order streams.
module memferry_stream
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_stream_create, mfy_stream_get_device, mfy_stream_sync, mfy_stream_sync_for, mfy_stream_flush
  public :: mfy_stream_wait, mfy_stream_record, mfy_event_ready, mfy_event_wait, mfy_event_wait_for, mfy_event_elapsed

  type, bind(c) :: event_options
    integer(c_int64_t) :: struct_size = 0
    logical(c_bool) :: timed = .false., reserved(7) = .false.
  end type

  interface
    integer(c_int) function c_stream_create(device, stream) bind(c, name="mfy_stream_create")
      import
      type(c_ptr), value :: device
      type(c_ptr), intent(inout) :: stream
    end function
    integer(c_int) function c_stream_sync(stream) bind(c, name="mfy_stream_sync")
      import
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_stream_flush(stream) bind(c, name="mfy_stream_flush")
      import
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_stream_wait(stream, event) bind(c, name="mfy_stream_wait")
      import
      type(c_ptr), value :: stream, event
    end function
    integer(c_int) function c_stream_record(stream, options, event) bind(c, name="mfy_stream_record")
      import
      type(c_ptr), value :: stream
      type(event_options), intent(in) :: options
      type(c_ptr), intent(inout) :: event
    end function
    integer(c_int) function c_event_ready(event, ready) bind(c, name="mfy_event_ready")
      import
      type(c_ptr), value :: event
      logical(c_bool), intent(inout) :: ready
    end function
    integer(c_int) function c_event_wait(event) bind(c, name="mfy_event_wait")
      import
      type(c_ptr), value :: event
    end function
    integer(c_int) function c_event_elapsed(first, last, nanoseconds) bind(c, name="mfy_event_elapsed")
      import
      type(c_ptr), value :: first, last
      integer(c_int64_t), intent(inout) :: nanoseconds
    end function
    integer(c_int) function c_stream_device(stream, device) bind(c, name="mfy_stream_get_device")
      import
      type(c_ptr), value :: stream
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_stream_sync_for(stream, timeout_ns, answer) bind(c, name="mfy_stream_sync_for")
      import
      type(c_ptr), value :: stream
      integer(c_int64_t), value :: timeout_ns
      logical(c_bool), intent(inout) :: answer
    end function
    integer(c_int) function c_event_wait_for(event, timeout_ns, answer) bind(c, name="mfy_event_wait_for")
      import
      type(c_ptr), value :: event
      integer(c_int64_t), value :: timeout_ns
      logical(c_bool), intent(inout) :: answer
    end function
  end interface

contains

  !> A new in-order stream. If its queued work fails, every later call on it reports that failure.
  subroutine mfy_stream_create(device, stream, stat, errmsg)
    type(mfy_device), intent(in) :: device
    type(mfy_stream), intent(inout) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_stream_create(c_of(device), made)
    call hand_over(status, made, stream, stat, errmsg)
  end subroutine

  !> A new reference: release it.
  subroutine mfy_stream_get_device(stream, device, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_device), intent(inout) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: found
    found = c_null_ptr
    call report(c_stream_device(c_of(stream), found), stat, errmsg)
    if (c_associated(found)) call share_device(found, device)
  end subroutine

  !> Waits for all the stream's work.
  subroutine mfy_stream_sync(stream, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_sync(c_of(stream)), stat, errmsg)
  end subroutine

  !> The same, but gives up after the timeout, with `done` false.
  subroutine mfy_stream_sync_for(stream, timeout_ns, done, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    class(*), intent(in) :: timeout_ns
    logical, intent(out) :: done
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical(c_bool) :: answer
    answer = .false.
    call report(c_stream_sync_for(c_of(stream), max(count_of(timeout_ns), 0_c_int64_t), answer), stat, errmsg)
    done = answer
  end subroutine

  !> Makes sure that queued work gets under way, without waiting for it.
  subroutine mfy_stream_flush(stream, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_flush(c_of(stream)), stat, errmsg)
  end subroutine

  !> Is queued: the stream's later work waits for the event.
  subroutine mfy_stream_wait(stream, event, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_event), intent(in) :: event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_wait(c_of(stream), c_of(event)), stat, errmsg)
  end subroutine

  !> A new event that is ready once the work queued so far is done. mfy_event_elapsed needs `timed` ones.
  subroutine mfy_stream_record(stream, event, timed, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_event), intent(inout) :: event
    logical, intent(in), optional :: timed
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(event_options) :: options
    type(c_ptr) :: made
    integer(c_int) :: status
    options%struct_size = c_sizeof(options)
    options%timed = c_flag(timed)
    status = c_stream_record(c_of(stream), options, made)
    call hand_over(status, made, event, stat, errmsg)
  end subroutine

  !> Does not wait.
  subroutine mfy_event_ready(event, ready, stat, errmsg)
    type(mfy_event), intent(in) :: event
    logical, intent(out) :: ready
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical(c_bool) :: answer
    answer = .false.
    call report(c_event_ready(c_of(event), answer), stat, errmsg)
    ready = answer
  end subroutine

  !> Waits for the work before the event, and reports its failure.
  subroutine mfy_event_wait(event, stat, errmsg)
    type(mfy_event), intent(in) :: event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_event_wait(c_of(event)), stat, errmsg)
  end subroutine

  !> The same, but gives up after the timeout, with `ready` false.
  subroutine mfy_event_wait_for(event, timeout_ns, ready, stat, errmsg)
    type(mfy_event), intent(in) :: event
    class(*), intent(in) :: timeout_ns
    logical, intent(out) :: ready
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical(c_bool) :: answer
    answer = .false.
    call report(c_event_wait_for(c_of(event), max(count_of(timeout_ns), 0_c_int64_t), answer), stat, errmsg)
    ready = answer
  end subroutine

  !> Waits for both events.
  subroutine mfy_event_elapsed(first, last, nanoseconds, stat, errmsg)
    type(mfy_event), intent(in) :: first, last
    integer(c_int64_t), intent(inout) :: nanoseconds
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_event_elapsed(c_of(first), c_of(last), nanoseconds), stat, errmsg)
  end subroutine
end module memferry_stream
