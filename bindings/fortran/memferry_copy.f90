!> Copies and fills. Those that take an array are bind(c), for the reason that memferry_array gives.
module memferry_copy
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_upload, mfy_download, mfy_copy, mfy_copy_blocks, mfy_pack_section, mfy_unpack_section, mfy_fill
  public :: mfy_start_upload, mfy_start_download, mfy_start_copy

  type, bind(c) :: blocks
    integer(c_int64_t) :: struct_size = 0, block_size = 0, count = 0
    type(c_ptr) :: source_indices = c_null_ptr, destination_indices = c_null_ptr
  end type

  interface
    integer(c_int) function c_upload(stream, source, size, destination, options, transfer) bind(c, name="mfy_upload")
      import
      type(c_ptr), value :: stream, source, options
      integer(c_int64_t), value :: size
      type(c_buffer), value :: destination
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_download(stream, source, destination, size, options, transfer) &
      bind(c, name="mfy_download")
      import
      type(c_ptr), value :: stream, destination, options
      type(c_buffer), value :: source
      integer(c_int64_t), value :: size
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_copy(stream, source, destination, options, transfer) bind(c, name="mfy_copy")
      import
      type(c_ptr), value :: stream, options
      type(c_buffer), value :: source, destination
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_start_upload(stream, source, size, destination, options, request) &
      bind(c, name="mfy_start_upload")
      import
      type(c_ptr), value :: stream, source, options
      integer(c_int64_t), value :: size
      type(c_buffer), value :: destination
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_start_download(stream, source, destination, size, options, request) &
      bind(c, name="mfy_start_download")
      import
      type(c_ptr), value :: stream, destination, options
      type(c_buffer), value :: source
      integer(c_int64_t), value :: size
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_start_copy(stream, source, destination, options, request) &
      bind(c, name="mfy_start_copy")
      import
      type(c_ptr), value :: stream, options
      type(c_buffer), value :: source, destination
      type(c_ptr), intent(inout) :: request
    end function
    integer(c_int) function c_copy_blocks(stream, source, destination, list, options, transfer) &
      bind(c, name="mfy_copy_blocks")
      import
      type(c_ptr), value :: stream, options
      type(c_buffer), value :: source, destination
      type(blocks), intent(in) :: list
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_fill(stream, destination, value) bind(c, name="mfy_fortran_fill")
      import
      type(c_ptr), value :: stream
      type(*), target :: destination(..)
      type(fortran_bytes), value :: value
    end function
    integer(c_int) function c_copy_section(stream, section, dense, packs, transfer) &
      bind(c, name="mfy_fortran_copy_section")
      import
      type(c_ptr), value :: stream
      type(*), target :: section(..)
      type(mfy_buffer), intent(in) :: dense
      logical(c_bool), value :: packs
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
  end interface

contains

  !> Returns when the array has been read.
  subroutine mfy_upload(stream, source, destination, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(in), target :: source(..)
    type(mfy_buffer), intent(in) :: destination
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(fortran_bytes) :: array
    integer(c_int) :: status
    array = bytes_of(source)
    status = c_upload(c_of(stream), array%data, array%size, c_of(destination, array%element), c_null_ptr, transfer)
    call report(status, stat, errmsg)
  end subroutine

  !> Returns when the data is there.
  subroutine mfy_download(stream, source, destination, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source
    type(*), intent(inout), target :: destination(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(fortran_bytes) :: array
    integer(c_int) :: status
    array = bytes_of(destination)
    status = c_download(c_of(stream), c_of(source, array%element), array%data, array%size, c_null_ptr, transfer)
    call report(status, stat, errmsg)
  end subroutine

  !> Is queued.
  subroutine mfy_copy(stream, source, destination, transfer, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: status
    status = c_copy(c_of(stream), c_of(source), c_of(destination, source%element), c_null_ptr, transfer)
    call report(status, stat, errmsg)
  end subroutine

  !> mfy_upload in the background. Give the array the asynchronous attribute.
  subroutine mfy_start_upload(stream, source, destination, request, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(inout), target, asynchronous :: source(..)  ! inout, so that the compiler refuses a temporary
    type(mfy_buffer), intent(in) :: destination
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(fortran_bytes) :: array
    type(c_ptr) :: made
    integer(c_int) :: status
    array = bytes_of(source)
    status = c_start_upload(c_of(stream), array%data, array%size, c_of(destination, array%element), c_null_ptr, made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_download in the background. Give the array the asynchronous attribute.
  subroutine mfy_start_download(stream, source, destination, request, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source
    type(*), intent(inout), target, asynchronous :: destination(..)
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(fortran_bytes) :: array
    type(c_ptr) :: made
    integer(c_int) :: status
    array = bytes_of(destination)
    status = c_start_download(c_of(stream), c_of(source, array%element), array%data, array%size, c_null_ptr, made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> mfy_copy in the background.
  subroutine mfy_start_copy(stream, source, destination, request, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_start_copy(c_of(stream), c_of(source), c_of(destination, source%element), c_null_ptr, made)
    call hand_over(status, made, request, stat, errmsg)
  end subroutine

  !> Is queued: block source_indices(i) goes to block destination_indices(i). Blocks count from 1, and a list that is
  !> absent means 1, 2, 3 and so on.
  subroutine mfy_copy_blocks(stream, source, destination, block_size, source_indices, destination_indices, &
                             transfer, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source, destination
    class(*), intent(in) :: block_size
    type(*), intent(in), optional :: source_indices(:), destination_indices(:)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int64_t), allocatable, target :: from(:), to(:)
    type(blocks) :: list
    integer(c_int) :: status
    status = mfy_ok
    list%struct_size = c_sizeof(list)
    list%block_size = count_of(block_size)
    if (present(source_indices)) call count_from_zero(counts_of(source_indices), from, list%source_indices)
    if (present(destination_indices)) call count_from_zero(counts_of(destination_indices), to, list%destination_indices)
    if (allocated(from) .and. allocated(to)) then
      if (size(from) /= size(to)) status = object(mfy_error_size_mismatch, "the two lists of indices differ in length")
    else if (.not. (allocated(from) .or. allocated(to))) then
      status = object(mfy_error_invalid_argument, "there is no list of indices; give one for either side, or both")
    end if
    if (status == mfy_ok) then
      status = c_copy_blocks(c_of(stream), c_of(source), c_of(destination, source%element), list, c_null_ptr, transfer)
    end if
    call report(status, stat, errmsg)
  contains
    subroutine count_from_zero(indices, shifted, address)
      integer(c_int64_t), intent(in) :: indices(:)
      integer(c_int64_t), allocatable, target, intent(inout) :: shifted(:)
      type(c_ptr), intent(inout) :: address
      if (any(indices < 1)) then
        status = object(mfy_error_out_of_range, "an index is below 1; in Fortran blocks count from 1")
      end if
      allocate (shifted, source=indices - 1)
      list%count = size(shifted, kind=c_int64_t)
      if (list%count > 0) address = c_loc(shifted)
    end subroutine
  end subroutine

  !> Is queued: copies the device's side of any section of a mapped array, such as a(1, :, :), to a buffer of its size,
  !> in array element order.
  subroutine mfy_pack_section(stream, section, destination, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(in), target :: section(..)
    type(mfy_buffer), intent(in) :: destination
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_copy_section(c_of(stream), section, destination, .true._c_bool, transfer), stat, errmsg)
  end subroutine

  !> Is queued: the reverse. The gaps of the section keep their contents.
  subroutine mfy_unpack_section(stream, source, section, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(mfy_buffer), intent(in) :: source
    type(*), intent(inout), target, asynchronous :: section(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_copy_section(c_of(stream), section, source, .false._c_bool, transfer), stat, errmsg)
  end subroutine

  !> Is queued: repeats a scalar, or a small array, over a buffer or the device's side of any section of a mapped array.
  !> It is not converted, so a number must be of the elements' kind, or zero. An integer(int8) sets every byte.
  subroutine mfy_fill(stream, destination, element, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), target :: destination(..)
    type(*), intent(in), target :: element(..)
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_fill(c_of(stream), destination, bytes_of(element)), stat, errmsg)
  end subroutine
end module memferry_copy
