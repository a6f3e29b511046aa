!> Buffers: allocating and slicing them, and copies between them.
module memferry_buffer
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_allocate, mfy_buffer_size, mfy_buffer_slice, mfy_buffer_data, mfy_copy, mfy_copy_blocks

  integer(c_int), parameter, public :: mfy_memory_device = 0, mfy_memory_pinned = 1, mfy_memory_shared = 2

  type, bind(c) :: allocate_options
    integer(c_int64_t) :: struct_size = 0, alignment = 0
    integer(c_int) :: memory = mfy_memory_device, reserved = 0
  end type
  type, bind(c) :: blocks
    integer(c_int64_t) :: struct_size = 0, block_size = 0, count = 0
    type(c_ptr) :: source_indices = c_null_ptr, destination_indices = c_null_ptr
  end type

  interface
    integer(c_int) function c_allocate(device, count, element_size, options, buffer) bind(c, name="mfy_allocate")
      import
      type(c_ptr), value :: device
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
    integer(c_int) function c_copy(stream, source, destination, options, transfer) bind(c, name="mfy_copy")
      import
      type(c_ptr), value :: stream, options, transfer
      type(c_buffer), value :: source, destination
    end function
    integer(c_int) function c_copy_blocks(stream, source, destination, list, options, transfer) &
      bind(c, name="mfy_copy_blocks")
      import
      type(c_ptr), value :: stream, options, transfer
      type(c_buffer), value :: source, destination
      type(blocks), intent(in) :: list
    end function
  end interface

contains

  !> `count` times `element_size` bytes, not cleared, of device memory unless `memory` says otherwise.
  subroutine mfy_allocate(device, count, element_size, buffer, memory, stat, errmsg)
    type(mfy_device), intent(in) :: device
    integer(c_int64_t), intent(in) :: count, element_size
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(in), optional :: memory
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(allocate_options) :: options
    type(c_buffer) :: made
    integer(c_int) :: status
    options%struct_size = c_sizeof(options)
    if (present(memory)) options%memory = memory
    if (min(count, element_size) < 0) then
      status = fail(mfy_error_invalid_argument, "the count or the element size is negative")
    else
      status = c_allocate(device%c_handle, count, element_size, options, made)
    end if
    call hand_over(status, made, buffer)
    call report(status, stat, errmsg)
  end subroutine

  !> In bytes.
  elemental integer(c_int64_t) function mfy_buffer_size(buffer)
    type(mfy_buffer), intent(in) :: buffer
    mfy_buffer_size = buffer%c_handle%size
  end function

  !> The `size` bytes after the first `offset`. The part needs no release, and is valid as long as `buffer`.
  subroutine mfy_buffer_slice(buffer, offset, size, part, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    integer(c_int64_t), intent(in) :: offset, size
    type(mfy_buffer), intent(inout) :: part
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(mfy_buffer) :: made
    integer(c_int) :: status
    made%lent_by = buffer%lent_by
    status = check_lent(buffer)
    if (status == mfy_ok) status = c_buffer_slice(buffer%c_handle, offset, size, made%c_handle)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    call mfy_release(part)
    part = made
  end subroutine

  !> The address of a pinned buffer, for c_f_pointer.
  subroutine mfy_buffer_data(buffer, data, stat, errmsg)
    type(mfy_buffer), intent(in) :: buffer
    type(c_ptr), intent(inout) :: data
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = check_lent(buffer)
    if (status == mfy_ok) status = c_buffer_data(buffer%c_handle, data)
    call report(status, stat, errmsg)
  end subroutine

  !> Is queued.
  subroutine mfy_copy(stream, source, destination, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = check_lent(source, destination)
    if (status == mfy_ok) then
      status = c_copy(stream%c_handle, source%c_handle, destination%c_handle, c_null_ptr, c_null_ptr)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Is queued: block source_indices(i) goes to block destination_indices(i). Blocks count from 1, and a list that is
  !> absent means 1, 2, 3 and so on.
  subroutine mfy_copy_blocks(stream, source, destination, block_size, source_indices, destination_indices, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    integer(c_int64_t), intent(in) :: block_size
    integer(c_int64_t), intent(in), optional :: source_indices(:), destination_indices(:)
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable, target :: from(:), to(:)
    type(blocks) :: list
    integer(c_int) :: status
    status = check_lent(source, destination)
    list%struct_size = c_sizeof(list)
    list%block_size = block_size
    if (present(source_indices)) call count_from_zero(source_indices, from, list%source_indices)
    if (present(destination_indices)) call count_from_zero(destination_indices, to, list%destination_indices)
    if (allocated(from) .and. allocated(to)) then
      if (size(from) /= size(to)) status = fail(mfy_error_size_mismatch, "the two lists of indices differ in length")
    else if (.not. (allocated(from) .or. allocated(to))) then
      status = fail(mfy_error_invalid_argument, "there is no list of indices; give one for either side, or both")
    end if
    if (status == mfy_ok) then
      status = c_copy_blocks(stream%c_handle, source%c_handle, destination%c_handle, list, c_null_ptr, c_null_ptr)
    end if
    call report(status, stat, errmsg)
  contains
    subroutine count_from_zero(indices, shifted, address)
      integer(c_int64_t), intent(in) :: indices(:)
      integer(c_int64_t), allocatable, target, intent(inout) :: shifted(:)
      type(c_ptr), intent(inout) :: address
      if (any(indices < 1)) status = fail(mfy_error_out_of_range, "an index is below 1; in Fortran blocks count from 1")
      allocate (shifted, source=indices - 1)
      list%count = size(shifted, kind=c_int64_t)
      if (list%count > 0) address = c_loc(shifted)
    end subroutine
  end subroutine
end module memferry_buffer
