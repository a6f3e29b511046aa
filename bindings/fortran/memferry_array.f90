!> Your own arrays, of any type and rank: mapped to a device, or pinned.
!>
!> These procedures are bind(c) so that they get the array itself. To others, gfortran passes a section such as
!> points%x as a temporary, which nothing could tell from a contiguous array.
module memferry_array
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  use memferry_transfer
  implicit none
  private
  public :: mfy_map_array, mfy_unmap_array, mfy_find_array, mfy_is_mapped
  public :: mfy_update_device, mfy_update_host, mfy_publish, mfy_fetch, mfy_pin

  integer(c_int), parameter, public :: mfy_sharing_require = 0, mfy_sharing_prefer = 1, mfy_sharing_never = 2
  integer(c_int), parameter, public :: &
    mfy_pin_home_automatic = 0, mfy_pin_home_off = 1, mfy_pin_home_try = 2, mfy_pin_home_require = 3
  logical(c_bool), parameter :: yes = .true., no = .false.

  interface
    integer(c_int) function c_map(device, array, sharing, pin_home, skip_upload) bind(c, name="mfy_fortran_map")
      import
      type(c_ptr), value :: device
      type(fortran_bytes), value :: array
      integer(c_int), value :: sharing, pin_home
      logical(c_bool), value :: skip_upload
    end function
    integer(c_int) function c_unmap(device, array) bind(c, name="mfy_fortran_unmap")
      import
      type(c_ptr), value :: device
      type(fortran_bytes), value :: array
    end function
    integer(c_int) function c_find(device, array, buffer) bind(c, name="mfy_fortran_find")
      import
      type(c_ptr), value :: device
      type(fortran_bytes), value :: array
      type(mfy_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_update(stream, section, to_device, waits, transfer) bind(c, name="mfy_fortran_update")
      import
      type(c_ptr), value :: stream
      type(*), target :: section(..)
      logical(c_bool), value :: to_device, waits
      type(mfy_transfer), intent(inout), optional :: transfer
    end function
    integer(c_int) function c_pin(device, data, size, options, buffer) bind(c, name="mfy_pin")
      import
      type(c_ptr), value :: device, data, options
      integer(c_int64_t), value :: size
      type(c_buffer), intent(inout) :: buffer
    end function
  end interface

contains

  !> Binds device memory to a contiguous array, with the array's contents unless `skip_upload`. The two are shared where
  !> that is possible and fast, unless `sharing` says otherwise. Mapping it again gives the device its present
  !> contents, and is refused where that would overwrite results; with `skip_upload` it does nothing. Give the array the
  !> target attribute, and unmap it before it is deallocated.
  subroutine mfy_map_array(device, array, sharing, pin_home, skip_upload, stat, errmsg) bind(c, name="")
    type(mfy_device), intent(in) :: device
    type(*), intent(inout), target :: array(..)
    integer(c_int), intent(in), optional :: sharing, pin_home
    logical(c_bool), intent(in), optional :: skip_upload
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    integer(c_int) :: shares, pins
    logical(c_bool) :: skips
    shares = mfy_sharing_prefer
    pins = mfy_pin_home_automatic
    skips = .false.
    if (present(sharing)) shares = sharing
    if (present(pin_home)) pins = pin_home
    if (present(skip_upload)) skips = skip_upload
    call report(c_map(c_of(device), bytes_of(array), shares, pins, skips), stat, errmsg)
  end subroutine

  !> Waits for the queued work on a whole mapped array, and lets go of it without fetching. A repeat does nothing.
  !> Fails with mfy_error_busy while an unfinished message or an mfy_map still uses it.
  subroutine mfy_unmap_array(device, array, stat, errmsg) bind(c, name="")
    type(mfy_device), intent(in) :: device
    type(*), intent(inout), target :: array(..)
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_unmap(c_of(device), bytes_of(array)), stat, errmsg)
  end subroutine

  !> The device's side of a mapped array, or of a contiguous section of one. It needs no release, and using it after
  !> the array is unmapped is an error. Never waits.
  subroutine mfy_find_array(device, array, buffer, stat, errmsg) bind(c, name="")
    type(mfy_device), intent(in) :: device
    type(*), intent(in), target :: array(..)
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(mfy_buffer) :: found
    integer(c_int) :: status
    status = c_find(c_of(device), bytes_of(array), found)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    call mfy_release(buffer)
    buffer = found
  end subroutine

  !> Whether mfy_find_array would succeed.
  logical(c_bool) function mfy_is_mapped(device, array) bind(c, name="")
    type(mfy_device), intent(in) :: device
    type(*), intent(in), target :: array(..)
    type(mfy_buffer) :: found
    mfy_is_mapped = outcome(c_find(c_of(device), bytes_of(array), found)) == mfy_ok
  end function

  !> Gives the device the host's values of a mapped array or of any section of one, and waits for the stream.
  subroutine mfy_update_device(stream, array, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(in), target :: array(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_update(c_of(stream), array, to_device=yes, waits=yes, transfer=transfer), stat, errmsg)
  end subroutine

  !> Gives the host the device's values, and waits for the stream.
  subroutine mfy_update_host(stream, array, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(inout), target :: array(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_update(c_of(stream), array, to_device=no, waits=yes, transfer=transfer), stat, errmsg)
  end subroutine

  !> Queues mfy_update_device. Leave the array alone until the stream has got there.
  subroutine mfy_publish(stream, array, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(in), target, asynchronous :: array(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_update(c_of(stream), array, to_device=yes, waits=no, transfer=transfer), stat, errmsg)
  end subroutine

  !> Queues mfy_update_host.
  subroutine mfy_fetch(stream, array, transfer, stat, errmsg) bind(c, name="")
    type(mfy_stream), intent(in) :: stream
    type(*), intent(inout), target, asynchronous :: array(..)
    type(mfy_transfer), intent(inout), optional :: transfer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    call report(c_update(c_of(stream), array, to_device=no, waits=no, transfer=transfer), stat, errmsg)
  end subroutine

  !> The array as a buffer, page-locked until that is released.
  subroutine mfy_pin(device, array, buffer, stat, errmsg) bind(c, name="")
    type(mfy_device), intent(in) :: device
    type(*), intent(inout), target :: array(..)
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*, kind=c_char), intent(inout), optional :: errmsg
    type(fortran_bytes) :: home
    type(c_buffer) :: made
    integer(c_int) :: status
    home = bytes_of(array)
    status = c_pin(c_of(device), home%data, home%size, c_null_ptr, made)
    call hand_over(status, made, buffer, stat, errmsg, home%element)
  end subroutine
end module memferry_array
