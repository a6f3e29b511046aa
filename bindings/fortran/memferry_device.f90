!> Devices, streams and events.
module memferry_device
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_device_open, mfy_device_get_info, mfy_device_get_stats, mfy_device_set_limits, mfy_device_trim
  public :: mfy_stream_create, mfy_stream_sync, mfy_stream_flush, mfy_stream_wait, mfy_stream_record
  public :: mfy_event_ready, mfy_event_wait, mfy_event_elapsed

  integer(c_int), parameter, public :: &
    mfy_backend_host = 1, mfy_backend_sim = 2, mfy_backend_opencl = 3, mfy_backend_cuda = 4
  integer(c_int64_t), parameter, public :: mfy_unlimited = huge(0_c_int64_t)

  !> In bytes, but for the count of driver allocations.
  type, bind(c), public :: mfy_memory_stats
    integer(c_int64_t) :: live = 0, pending = 0, cached = 0, reserved = 0, peak_reserved = 0, driver_allocations = 0
  end type

  ! Each of these is the start of its namesake in C, which takes a struct of any size.
  type, bind(c) :: device_info
    integer(c_int64_t) :: struct_size
    character(kind=c_char) :: name(64), model(256), driver(256)
    integer(c_int) :: backend, kind
    integer(c_int64_t) :: memory_bytes, max_buffer_bytes, alignment
  end type
  type, bind(c) :: stats
    integer(c_int64_t) :: struct_size = 0
    type(mfy_memory_stats) :: device, pinned
  end type
  type, bind(c) :: limits
    integer(c_int64_t) :: struct_size, device_bytes, pinned_bytes, staging_bytes, cached_bytes
  end type
  type, bind(c) :: event_options
    integer(c_int64_t) :: struct_size = 0
    logical(c_bool) :: timed = .false., reserved(7) = .false.
  end type

  interface
    integer(c_int) function c_device_open(name, device) bind(c, name="mfy_device_open")
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_device_get_info(device, info) bind(c, name="mfy_device_get_info")
      import
      type(c_ptr), value :: device
      type(device_info), intent(inout) :: info
    end function
    integer(c_int) function c_device_get_stats(device, now) bind(c, name="mfy_device_get_stats")
      import
      type(c_ptr), value :: device
      type(stats), intent(inout) :: now
    end function
    integer(c_int) function c_device_set_limits(device, caps) bind(c, name="mfy_device_set_limits")
      import
      type(c_ptr), value :: device
      type(limits), intent(in) :: caps
    end function
    integer(c_int) function c_device_trim(device) bind(c, name="mfy_device_trim")
      import
      type(c_ptr), value :: device
    end function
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
  end interface

contains

  !> Opens "host", "sim", "opencl:1", "cuda:0" and so on. With no name, the default device.
  subroutine mfy_device_open(device, name, stat, errmsg)
    type(mfy_device), intent(inout) :: device
    character(*), intent(in), optional :: name
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(mfy_device) :: made
    integer(c_int) :: status
    if (present(name)) then
      status = c_device_open(c_string(name), made%c_handle)
    else
      status = c_device_open(c_string(""), made%c_handle)
    end if
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    call mfy_release(device)
    device = made
  end subroutine

  !> Fills in those results that are present.
  subroutine mfy_device_get_info(device, name, model, backend, memory_bytes, max_buffer_bytes, alignment, stat, errmsg)
    type(mfy_device), intent(in) :: device
    character(*), intent(inout), optional :: name, model
    integer(c_int), intent(inout), optional :: backend
    integer(c_int64_t), intent(inout), optional :: memory_bytes, max_buffer_bytes, alignment
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(device_info), target :: info
    type(c_ptr) :: texts(2)
    integer(c_int) :: status
    info%struct_size = c_sizeof(info)
    status = c_device_get_info(device%c_handle, info)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    ! With c_loc of characters as an argument, gfortran 12 passes their length as that of the next string.
    texts(1) = c_loc(info%name)
    texts(2) = c_loc(info%model)
    if (present(name)) call from_c_string(texts(1), name)
    if (present(model)) call from_c_string(texts(2), model)
    if (present(backend)) backend = info%backend
    if (present(memory_bytes)) memory_bytes = info%memory_bytes
    if (present(max_buffer_bytes)) max_buffer_bytes = info%max_buffer_bytes
    if (present(alignment)) alignment = info%alignment
  end subroutine

  subroutine mfy_device_get_stats(device, device_memory, pinned_memory, stat, errmsg)
    type(mfy_device), intent(in) :: device
    type(mfy_memory_stats), intent(out), optional :: device_memory, pinned_memory
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(stats) :: now
    now%struct_size = c_sizeof(now)
    call report(c_device_get_stats(device%c_handle, now), stat, errmsg)
    if (present(device_memory)) device_memory = now%device
    if (present(pinned_memory)) pinned_memory = now%pinned
  end subroutine

  !> A limit that is absent stays as it is, and mfy_unlimited lifts one.
  subroutine mfy_device_set_limits(device, device_bytes, pinned_bytes, staging_bytes, cached_bytes, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int64_t), intent(in), optional :: device_bytes, pinned_bytes, staging_bytes, cached_bytes
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(limits) :: caps
    integer(c_int) :: status
    status = mfy_ok
    caps%struct_size = c_sizeof(caps)
    call translate(device_bytes, caps%device_bytes)
    call translate(pinned_bytes, caps%pinned_bytes)
    call translate(staging_bytes, caps%staging_bytes)
    call translate(cached_bytes, caps%cached_bytes)
    if (status == mfy_ok) status = c_device_set_limits(device%c_handle, caps)
    call report(status, stat, errmsg)
  contains
    subroutine translate(bytes, limit)
      integer(c_int64_t), intent(in), optional :: bytes
      integer(c_int64_t), intent(out) :: limit
      integer(c_int64_t), parameter :: c_unchanged = 0, c_unlimited = -1, c_zero = -2
      limit = c_unchanged
      if (.not. present(bytes)) return
      limit = merge(c_zero, merge(c_unlimited, bytes, bytes == mfy_unlimited), bytes == 0)
      if (bytes < 0) status = fail(mfy_error_invalid_argument, "a limit is negative; mfy_unlimited lifts one")
    end subroutine
  end subroutine

  subroutine mfy_device_trim(device, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_device_trim(device%c_handle), stat, errmsg)
  end subroutine

  subroutine mfy_stream_create(device, stream, stat, errmsg)
    type(mfy_device), intent(in) :: device
    type(mfy_stream), intent(inout) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(mfy_stream) :: made
    call report(c_stream_create(device%c_handle, made%c_handle), stat, errmsg)
    if (.not. c_associated(made%c_handle)) return
    call mfy_release(stream)
    stream = made
  end subroutine

  subroutine mfy_stream_sync(stream, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_sync(stream%c_handle), stat, errmsg)
  end subroutine

  subroutine mfy_stream_flush(stream, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_flush(stream%c_handle), stat, errmsg)
  end subroutine

  !> Is queued: the stream's later work waits for the event.
  subroutine mfy_stream_wait(stream, event, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_event), intent(in) :: event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_wait(stream%c_handle, event%c_handle), stat, errmsg)
  end subroutine

  !> A new event that is ready once the work queued so far is done. mfy_event_elapsed needs `timed` ones.
  subroutine mfy_stream_record(stream, event, timed, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_event), intent(inout) :: event
    logical, intent(in), optional :: timed
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(event_options) :: options
    type(mfy_event) :: made
    options%struct_size = c_sizeof(options)
    if (present(timed)) options%timed = logical(timed, c_bool)
    call report(c_stream_record(stream%c_handle, options, made%c_handle), stat, errmsg)
    if (.not. c_associated(made%c_handle)) return
    call mfy_release(event)
    event = made
  end subroutine

  subroutine mfy_event_ready(event, ready, stat, errmsg)
    type(mfy_event), intent(in) :: event
    logical, intent(out) :: ready
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    logical(c_bool) :: answer
    answer = .false.
    call report(c_event_ready(event%c_handle, answer), stat, errmsg)
    ready = answer
  end subroutine

  subroutine mfy_event_wait(event, stat, errmsg)
    type(mfy_event), intent(in) :: event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_event_wait(event%c_handle), stat, errmsg)
  end subroutine

  !> Waits for both events.
  subroutine mfy_event_elapsed(first, last, nanoseconds, stat, errmsg)
    type(mfy_event), intent(in) :: first, last
    integer(c_int64_t), intent(inout) :: nanoseconds
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_event_elapsed(first%c_handle, last%c_handle, nanoseconds), stat, errmsg)
  end subroutine
end module memferry_device
