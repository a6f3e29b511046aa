!> Buffers: allocating, slicing and describing them, and host access to them.
module memferry_buffer
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_allocate, mfy_stream_allocate, mfy_buffer_size, mfy_buffer_slice, mfy_buffer_get_info
  public :: mfy_buffer_set_label, mfy_buffer_get_label, mfy_buffer_data, mfy_map, mfy_unmap

  integer(c_int), parameter, public :: &
    mfy_memory_device = 0, mfy_memory_pinned = 1, mfy_memory_shared = 2, mfy_memory_borrowed = 3
  integer(c_int), parameter, public :: mfy_map_read_write = 0, mfy_map_read = 1, mfy_map_overwrite = 2

  type, bind(c), public :: mfy_mapping
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type

  type, bind(c) :: allocate_options
    integer(c_int64_t) :: struct_size = 0, alignment = 0
    integer(c_int) :: memory = mfy_memory_device
    logical(c_bool) :: unpooled = .false., require_locked = .false., reserved(2) = .false.
  end type
  type, bind(c) :: buffer_info
    integer(c_int64_t) :: struct_size
    type(c_ptr) :: device
    integer(c_int64_t) :: alignment
    integer(c_int) :: memory
    logical(c_bool) :: read_only, imported, zero_copy, locked
  end type

  interface
    integer(c_int) function c_allocate(device, count, element_size, options, buffer) bind(c, name="mfy_allocate")
      import
      type(c_ptr), value :: device
      integer(c_int64_t), value :: count, element_size
      type(allocate_options), intent(in) :: options
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_stream_allocate(stream, count, element_size, options, buffer) &
      bind(c, name="mfy_stream_allocate")
      import
      type(c_ptr), value :: stream
      integer(c_int64_t), value :: count, element_size
      type(allocate_options), intent(in) :: options
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_buffer_slice(buffer, offset, size, part) bind(c, name="mfy_buffer_slice")
      import
      type(c_buffer), value :: buffer
      integer(c_int64_t), value :: offset, size
      type(c_buffer), intent(inout) :: part
    end function
    integer(c_int) function c_buffer_data(buffer, data) bind(c, name="mfy_buffer_data")
      import
      type(c_buffer), value :: buffer
      type(c_ptr), intent(inout) :: data
    end function
    integer(c_int) function c_buffer_get_info(buffer, info) bind(c, name="mfy_buffer_get_info")
      import
      type(c_buffer), value :: buffer
      type(buffer_info), intent(inout) :: info
    end function
    integer(c_int) function c_buffer_set_label(buffer, label) bind(c, name="mfy_buffer_set_label")
      import
      type(c_buffer), value :: buffer
      character(kind=c_char), intent(in) :: label(*)
    end function
    integer(c_int) function c_buffer_get_label(buffer, label, capacity, length) bind(c, name="mfy_buffer_get_label")
      import
      type(c_buffer), value :: buffer
      character(kind=c_char), intent(inout) :: label(*)
      integer(c_int64_t), value :: capacity
      integer(c_int64_t), intent(inout) :: length
    end function
    integer(c_int) function c_map(stream, buffer, mode, mapping, data) bind(c, name="mfy_map")
      import
      type(c_ptr), value :: stream
      type(c_buffer), value :: buffer
      integer(c_int), value :: mode
      type(c_ptr), intent(inout) :: mapping, data
    end function
    integer(c_int) function c_unmap(mapping) bind(c, name="mfy_unmap")
      import
      type(c_ptr), value :: mapping
    end function
  end interface

contains

  !> `count` times `element_size` bytes, not cleared, of device memory unless `memory` says otherwise.
  subroutine mfy_allocate(device, count, element_size, buffer, memory, alignment, unpooled, require_locked, &
                          stat, errmsg)
    type(mfy_device), intent(in) :: device
    class(*), intent(in) :: count, element_size
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(in), optional :: memory
    class(*), intent(in), optional :: alignment
    logical, intent(in), optional :: unpooled, require_locked
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(allocate_options) :: options
    type(c_buffer) :: made
    integer(c_int) :: status
    status = read_request(count, element_size, memory, alignment, unpooled, require_locked, options)
    if (status == mfy_ok) status = c_allocate(c_of(device), count_of(count), count_of(element_size), options, made)
    call hand_over(status, made, buffer, stat, errmsg, fortran_element(count_of(element_size)))
  end subroutine

  !> The same, but prefers memory that was last used on this stream.
  subroutine mfy_stream_allocate(stream, count, element_size, buffer, memory, alignment, unpooled, require_locked, &
                                 stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    class(*), intent(in) :: count, element_size
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(in), optional :: memory
    class(*), intent(in), optional :: alignment
    logical, intent(in), optional :: unpooled, require_locked
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(allocate_options) :: options
    type(c_buffer) :: made
    integer(c_int) :: status
    status = read_request(count, element_size, memory, alignment, unpooled, require_locked, options)
    if (status == mfy_ok) status = c_stream_allocate(c_of(stream), count_of(count), count_of(element_size), options, &
                                                     made)
    call hand_over(status, made, buffer, stat, errmsg, fortran_element(count_of(element_size)))
  end subroutine

  integer(c_int) function read_request(count, element_size, memory, alignment, unpooled, require_locked, options)
    class(*), intent(in) :: count, element_size
    integer(c_int), intent(in), optional :: memory
    class(*), intent(in), optional :: alignment
    logical, intent(in), optional :: unpooled, require_locked
    type(allocate_options), intent(out) :: options
    options%struct_size = c_sizeof(options)
    if (present(memory)) options%memory = memory
    if (present(alignment)) options%alignment = count_of(alignment)
    options%unpooled = c_flag(unpooled)
    options%require_locked = c_flag(require_locked)
    read_request = mfy_ok
    if (min(count_of(count), count_of(element_size), options%alignment) >= 0) return
    read_request = object(mfy_error_invalid_argument, "the count, the element size or the alignment is negative")
  end function

  !> In bytes.
  elemental integer(c_int64_t) function mfy_buffer_size(buffer)
    type(mfy_buffer), intent(in) :: buffer
    mfy_buffer_size = buffer%c_handle%size
  end function

  !> The `size` bytes after the first `offset`. The part needs no release, and is valid as long as `buffer`. If
  !> `part` held a reference to the same memory, it keeps that.
  subroutine mfy_buffer_slice(buffer, offset, size, part, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    class(*), intent(in) :: offset, size
    type(mfy_buffer), intent(inout) :: part
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(mfy_buffer) :: made
    integer(c_int) :: status
    made = buffer
    status = c_buffer_slice(c_of(buffer), count_of(offset), count_of(size), made%c_handle)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    made%is_counted = part%is_counted .and. c_associated(part%c_handle%allocation, made%c_handle%allocation)
    if (made%is_counted) made%is_counted = is_live(part%ticket)
    if (made%is_counted) made%ticket = part%ticket
    if (.not. made%is_counted) call mfy_release(part)
    part = made
  end subroutine

  !> Fills in those results that are present. `zero_copy` says that a mapped array is shared with the device, and
  !> `locked` that the host's side is page-locked.
  subroutine mfy_buffer_get_info(buffer, memory, alignment, read_only, zero_copy, locked, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    integer(c_int), intent(inout), optional :: memory
    integer(c_int64_t), intent(inout), optional :: alignment
    logical, intent(inout), optional :: read_only, zero_copy, locked
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(buffer_info) :: info
    integer(c_int) :: status
    info%struct_size = c_sizeof(info)
    status = c_buffer_get_info(c_of(buffer), info)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    if (present(memory)) memory = info%memory
    if (present(alignment)) alignment = info%alignment
    if (present(read_only)) read_only = info%read_only
    if (present(zero_copy)) zero_copy = info%zero_copy
    if (present(locked)) locked = info%locked
  end subroutine

  !> Names the whole allocation, or mapped array, in the checker's reports, the trace and the log. Blank removes it.
  subroutine mfy_buffer_set_label(buffer, label, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    character(*), intent(in) :: label
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_buffer_set_label(c_of(buffer), c_string(label)), stat, errmsg)
  end subroutine

  !> Cuts or pads the label to fit.
  subroutine mfy_buffer_get_label(buffer, label, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    character(*), intent(inout) :: label
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    character(len(label) + 1, kind=c_char) :: text
    integer(c_int64_t) :: length
    integer(c_int) :: status
    status = c_buffer_get_label(c_of(buffer), text, len(text, c_int64_t), length)
    call report(status, stat, errmsg)
    if (status == mfy_ok) label = text(:index(text, c_null_char) - 1)
  end subroutine

  !> The address of a pinned buffer, for c_f_pointer.
  subroutine mfy_buffer_data(buffer, data, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    type(c_ptr), intent(inout) :: data
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_buffer_data(c_of(buffer), data), stat, errmsg)
  end subroutine

  !> Waits for the stream's earlier work, and gives the address of any buffer's bytes, for c_f_pointer. Until mfy_unmap,
  !> commands on the buffer give mfy_error_busy, except that with mfy_map_read others may read it.
  subroutine mfy_map(stream, buffer, mapping, data, mode, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: buffer
    type(mfy_mapping), intent(inout) :: mapping
    type(c_ptr), intent(inout) :: data
    integer(c_int), intent(in), optional :: mode
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status, chosen
    chosen = mfy_map_read_write
    if (present(mode)) chosen = mode
    status = mfy_ok
    if (.not. is_live(mapping%ticket)) mapping = mfy_mapping()
    if (c_associated(mapping%c_handle)) status = object(mfy_error_misuse, "the mapping is in use; call mfy_unmap first")
    if (status == mfy_ok) status = c_map(c_of(stream), c_of(buffer), chosen, mapping%c_handle, data)
    if (status == mfy_ok) mapping%ticket = new_ticket()
    call report(status, stat, errmsg)
  end subroutine

  !> Is queued on the mapping's stream. The mapping is gone even if this fails. A repeat does nothing.
  subroutine mfy_unmap(mapping, stat, errmsg)
    type(mfy_mapping), intent(inout) :: mapping
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = mfy_ok
    if (.not. end_ticket(mapping%ticket)) mapping = mfy_mapping()
    if (c_associated(mapping%c_handle)) status = c_unmap(mapping%c_handle)
    mapping = mfy_mapping()
    call report(status, stat, errmsg)
  end subroutine
end module memferry_buffer
