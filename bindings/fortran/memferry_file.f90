!> Bytes between files and buffers, as for a restart. The files have no record marks, like those of stream access.
module memferry_file
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_read_file, mfy_write_file, mfy_start_read_file, mfy_start_write_file

  type, bind(c) :: c_progress
    type(c_funptr) :: report = c_null_funptr
    type(c_ptr) :: data = c_null_ptr
  end type
  type, bind(c) :: file_options
    integer(c_int64_t) :: struct_size = 0
    type(c_progress) :: progress
    integer(c_int) :: route = mfy_route_none, memory = 0
    logical(c_bool) :: direct_io = .false., reserved(7) = .false.
  end type
  type, bind(c) :: file_range
    integer(c_int64_t) :: offset
    type(c_buffer) :: buffer
  end type

  interface
    integer(c_int) function c_read_file(stream, path, ranges, count, options, transfer) bind(c, name="mfy_read_file")
      import
      type(c_ptr), value :: stream
      character(kind=c_char), intent(in) :: path(*)
      type(file_range), intent(in) :: ranges(*)
      integer(c_int64_t), value :: count
      type(file_options), intent(in) :: options
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_write_file(stream, path, buffers, count, options, transfer) bind(c, name="mfy_write_file")
      import
      type(c_ptr), value :: stream
      character(kind=c_char), intent(in) :: path(*)
      type(c_buffer), intent(in) :: buffers(*)
      integer(c_int64_t), value :: count
      type(file_options), intent(in) :: options
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_start_read_file(stream, path, ranges, count, options, request) &
      bind(c, name="mfy_start_read_file")
      import
      type(c_ptr), value :: stream
      character(kind=c_char), intent(in) :: path(*)
      type(file_range), intent(in) :: ranges(*)
      integer(c_int64_t), value :: count
      type(file_options), intent(in) :: options
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_start_write_file(stream, path, buffers, count, options, request) &
      bind(c, name="mfy_start_write_file")
      import
      type(c_ptr), value :: stream
      character(kind=c_char), intent(in) :: path(*)
      type(c_buffer), intent(in) :: buffers(*)
      integer(c_int64_t), value :: count
      type(file_options), intent(in) :: options
      type(c_ptr), intent(inout) :: request
    end function
  end interface

contains

  !> Fills each buffer from the bytes after the first offsets(i) of the file. With no offsets, they follow one another
  !> from its start. Reads in stream order, and returns when the file has been read.
  subroutine mfy_read_file(stream, path, buffers, offsets, direct_io, transfer, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    character(*), intent(in) :: path
    type(mfy_buffer), intent(in) :: buffers(:)
    type(*), intent(in), optional :: offsets(:)
    logical, intent(in), optional :: direct_io
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(file_range), allocatable :: ranges(:)
    integer(c_int64_t), allocatable :: starts(:)
    integer(c_int) :: status
    if (present(offsets)) allocate (starts, source=counts_of(offsets))
    status = ranges_of(buffers, starts, ranges)
    if (status == mfy_ok) then
      status = c_read_file(c_of(stream), c_string(path), ranges, size(ranges, kind=c_int64_t), &
                           options_of(direct_io), transfer)
    end if
    call report(status, stat, errmsg)
  end subroutine

  !> Makes the buffers, one after another, the whole contents of the file, and returns when that is on the disk. A
  !> failure or a kill leaves the old file whole.
  subroutine mfy_write_file(stream, path, buffers, direct_io, transfer, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    character(*), intent(in) :: path
    type(mfy_buffer), intent(in) :: buffers(:)
    logical, intent(in), optional :: direct_io
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_write_file(c_of(stream), c_string(path), c_of(buffers), size(buffers, kind=c_int64_t), &
                             options_of(direct_io), transfer), stat, errmsg)
  end subroutine

  !> mfy_read_file in the background. The file is opened in the call.
  subroutine mfy_start_read_file(stream, path, buffers, request, offsets, direct_io, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    character(*), intent(in) :: path
    type(mfy_buffer), intent(in) :: buffers(:)
    type(mfy_request), intent(inout) :: request
    type(*), intent(in), optional :: offsets(:)
    logical, intent(in), optional :: direct_io
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(file_range), allocatable :: ranges(:)
    integer(c_int64_t), allocatable :: starts(:)
    type(c_ptr) :: made
    integer(c_int) :: status
    if (present(offsets)) allocate (starts, source=counts_of(offsets))
    status = ranges_of(buffers, starts, ranges)
    if (status == mfy_ok) then
      status = c_start_read_file(c_of(stream), c_string(path), ranges, size(ranges, kind=c_int64_t), &
                                 options_of(direct_io), made)
    end if
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_write_file in the background. If it is cancelled, the old file stays.
  subroutine mfy_start_write_file(stream, path, buffers, request, direct_io, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    character(*), intent(in) :: path
    type(mfy_buffer), intent(in) :: buffers(:)
    type(mfy_request), intent(inout) :: request
    logical, intent(in), optional :: direct_io
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_start_write_file(c_of(stream), c_string(path), c_of(buffers), size(buffers, kind=c_int64_t), &
                                options_of(direct_io), made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  integer(c_int) function ranges_of(buffers, offsets, ranges) result(status)
    type(mfy_buffer), intent(in) :: buffers(:)
    integer(c_int64_t), intent(in), optional :: offsets(:)
    type(file_range), allocatable, intent(out) :: ranges(:)
    integer(c_int64_t) :: next
    integer :: i
    allocate (ranges(size(buffers)))
    next = 0
    do i = 1, size(buffers)
      ranges(i) = file_range(next, c_of(buffers(i)))
      next = next + buffers(i)%c_handle%size
    end do
    status = mfy_ok
    if (present(offsets)) then
      if (any(offsets < 0)) status = object(mfy_error_out_of_range, "an offset in the file is negative")
      if (size(offsets) /= size(buffers)) status = object(mfy_error_size_mismatch, "each buffer needs one offset")
      if (status == mfy_ok) ranges%offset = offsets
    end if
  end function

  type(file_options) function options_of(direct_io) result(options)
    logical, intent(in), optional :: direct_io
    options%struct_size = c_sizeof(options)
    options%direct_io = c_flag(direct_io)
  end function
end module memferry_file
