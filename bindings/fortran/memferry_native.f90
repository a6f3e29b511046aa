!> The driver's own objects. `backend` is the one that you expect, and a device of another is an error.
module memferry_native
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_device_native, mfy_stream_native, mfy_event_native, mfy_stream_native_buffer
  public :: mfy_stream_wait_native, mfy_device_adopt, mfy_stream_adopt, mfy_stream_detach, mfy_buffer_adopt

  type, bind(c) :: native_buffer
    type(c_ptr) :: handle = c_null_ptr
    integer(c_int64_t) :: offset = 0
  end type

  interface
    integer(c_int) function c_device_native(device, backend, context, native_device) bind(c, name="mfy_device_native")
      import
      type(c_ptr), value :: device
      integer(c_int), value :: backend
      type(c_ptr), intent(inout) :: context, native_device
    end function
    integer(c_int) function c_stream_native(stream, backend, queue) bind(c, name="mfy_stream_native")
      import
      type(c_ptr), value :: stream
      integer(c_int), value :: backend
      type(c_ptr), intent(inout) :: queue
    end function
    integer(c_int) function c_event_native(event, backend, native_event) bind(c, name="mfy_event_native")
      import
      type(c_ptr), value :: event
      integer(c_int), value :: backend
      type(c_ptr), intent(inout) :: native_event
    end function
    integer(c_int) function c_stream_native_buffer(stream, buffer, read_only, native) &
      bind(c, name="mfy_stream_native_buffer")
      import
      type(c_ptr), value :: stream
      type(c_buffer), value :: buffer
      logical(c_bool), value :: read_only
      type(native_buffer), intent(inout) :: native
    end function
    integer(c_int) function c_stream_wait_native(stream, backend, native_event) bind(c, name="mfy_stream_wait_native")
      import
      type(c_ptr), value :: stream, native_event
      integer(c_int), value :: backend
    end function
    integer(c_int) function c_device_adopt(backend, context, native_device, device) bind(c, name="mfy_device_adopt")
      import
      integer(c_int), value :: backend
      type(c_ptr), value :: context, native_device
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_stream_detach(stream) bind(c, name="mfy_stream_detach")
      import
      type(c_ptr), value :: stream
    end function
    integer(c_int) function c_stream_adopt(device, backend, queue, options, stream) bind(c, name="mfy_stream_adopt")
      import
      type(c_ptr), value :: device, queue, options
      integer(c_int), value :: backend
      type(c_ptr), intent(inout) :: stream
    end function
    integer(c_int) function c_buffer_adopt(device, backend, memory, size, options, buffer) &
      bind(c, name="mfy_buffer_adopt")
      import
      type(c_ptr), value :: device, memory, options
      integer(c_int), value :: backend
      integer(c_int64_t), value :: size
      type(c_buffer), intent(inout) :: buffer
    end function
  end interface

contains

  !> OpenCL: the cl_context and the cl_device_id. CUDA: the primary CUcontext, and the CUdevice as an integer.
  subroutine mfy_device_native(device, backend, context, native_device, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(inout) :: context, native_device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_device_native(c_of(device), backend, context, native_device), stat, errmsg)
  end subroutine

  !> The cl_command_queue or CUstream.
  subroutine mfy_stream_native(stream, backend, queue, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(inout) :: queue
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_native(c_of(stream), backend, queue), stat, errmsg)
  end subroutine

  !> The cl_event or CUevent.
  subroutine mfy_event_native(event, backend, native_event, stat, errmsg)
    type(mfy_event), intent(in) :: event
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(inout) :: native_event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_event_native(c_of(event), backend, native_event), stat, errmsg)
  end subroutine

  !> Lends a buffer to work that you queue on this stream yourself. On OpenCL `handle` is the cl_mem, and the buffer
  !> starts `offset` bytes into it. Elsewhere it is the address, and `offset` is 0.
  subroutine mfy_stream_native_buffer(stream, buffer, handle, offset, read_only, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: buffer
    type(c_ptr), intent(inout) :: handle
    integer(c_int64_t), intent(inout) :: offset
    logical, intent(in), optional :: read_only
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(native_buffer) :: native
    integer(c_int) :: status
    status = c_stream_native_buffer(c_of(stream), c_of(buffer), c_flag(read_only), native)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    handle = native%handle
    offset = native%offset
  end subroutine

  !> Is queued: the stream's later work waits for your cl_event or CUevent.
  subroutine mfy_stream_wait_native(stream, backend, native_event, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(in) :: native_event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_wait_native(c_of(stream), backend, native_event), stat, errmsg)
  end subroutine

  !> A device in your cl_context. `native_device` may be null if the context has only one. CUDA needs no such call.
  subroutine mfy_device_adopt(backend, context, native_device, device, stat, errmsg)
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(in) :: context, native_device
    type(mfy_device), intent(inout) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_device_adopt(backend, context, native_device, made)
    call hand_over(status, made, device, stat, errmsg)
  end subroutine

  !> A stream on your in-order cl_command_queue or CUstream, which is never destroyed.
  subroutine mfy_stream_adopt(device, backend, queue, stream, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(in) :: queue
    type(mfy_stream), intent(inout) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_stream_adopt(c_of(device), backend, queue, c_null_ptr, made)
    call hand_over(status, made, stream, stat, errmsg)
  end subroutine

  !> Waits for the stream, then never touches its queue again. The stream is still to be released.
  subroutine mfy_stream_detach(stream, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_stream_detach(c_of(stream)), stat, errmsg)
  end subroutine

  !> A buffer over the first `size` bytes of your cl_mem, or at your device pointer. Its release waits for queued work.
  subroutine mfy_buffer_adopt(device, backend, memory, size, buffer, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(in) :: backend
    type(c_ptr), intent(in) :: memory
    class(*), intent(in) :: size
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: made
    integer(c_int) :: status
    status = c_buffer_adopt(c_of(device), backend, memory, count_of(size), c_null_ptr, made)
    call hand_over(status, made, buffer, stat, errmsg)
  end subroutine
end module memferry_native
