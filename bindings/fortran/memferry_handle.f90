!> The handles, and their release. Assignment copies a handle but not its reference, so release only one of the two.
module memferry_handle
  use, intrinsic :: iso_c_binding
  use memferry_status
  implicit none
  private
  public :: mfy_release, c_bytes_of, check_lent, choose_device, for_all_ranks, hand_over, share_device

  ! Each `c_handle` is what the C API takes.
  type, bind(c), public :: mfy_device
    type(c_ptr) :: c_handle = c_null_ptr
  end type
  type, bind(c), public :: mfy_stream
    type(c_ptr) :: c_handle = c_null_ptr
  end type
  type, bind(c), public :: mfy_event
    type(c_ptr) :: c_handle = c_null_ptr
  end type
  type, bind(c), public :: mfy_kernel
    type(c_ptr) :: c_handle = c_null_ptr
  end type
  type, bind(c), public :: mfy_team
    type(c_ptr) :: c_handle = c_null_ptr
  end type
  type, bind(c), public :: mfy_request
    type(c_ptr) :: c_handle = c_null_ptr
  end type

  type, bind(c), public :: c_buffer
    type(c_ptr) :: allocation = c_null_ptr
    integer(c_int64_t) :: offset = 0, size = 0
  end type

  !> The mapped array that a buffer is lent by. Kept in step with its namesake in mapped_arrays.c.
  type, bind(c) :: lender
    type(c_ptr) :: device = c_null_ptr, home = c_null_ptr
    integer(c_int64_t) :: serial = 0
  end type

  type, bind(c), public :: mfy_buffer
    type(c_buffer) :: c_handle
    type(lender) :: lent_by
    !> False for a slice and for the buffer of a mapped array, which need no release.
    logical(c_bool) :: is_counted = .false.
  end type

  !> Lets go of a handle, or of an array of them, and clears it. A repeat does nothing.
  interface mfy_release
    module procedure release_device, release_stream, release_event, release_kernel, release_team, release_request, &
      release_buffer
  end interface

  interface
    subroutine c_device_release(handle) bind(c, name="mfy_device_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_stream_release(handle) bind(c, name="mfy_stream_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_event_release(handle) bind(c, name="mfy_event_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_kernel_release(handle) bind(c, name="mfy_kernel_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_team_release(handle) bind(c, name="mfy_team_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_request_release(handle) bind(c, name="mfy_request_release")
      import
      type(c_ptr), value :: handle
    end subroutine
    subroutine c_buffer_release(buffer) bind(c, name="mfy_buffer_release")
      import
      type(c_buffer), value :: buffer
    end subroutine
    integer(c_int) function c_check_lender(array) bind(c, name="mfy_fortran_check_lender")
      import
      type(lender), intent(in) :: array
    end function
    subroutine c_device_retain(device) bind(c, name="mfy_device_retain")
      import
      type(c_ptr), value :: device
    end subroutine
    integer(c_int) function c_bytes_of(array, data, size) bind(c, name="mfy_fortran_bytes_of")
      import
      type(*), intent(in) :: array(..)
      type(c_ptr), intent(inout) :: data
      integer(c_int64_t), intent(inout) :: size
    end function
  end interface

contains

  !> If `status` is good, `buffer` takes over the reference `made`.
  subroutine hand_over(status, made, buffer)
    integer(c_int), intent(in) :: status
    type(c_buffer), intent(in) :: made
    type(mfy_buffer), intent(inout) :: buffer
    if (status /= mfy_ok) return
    call release_buffer(buffer)
    buffer%c_handle = made
    buffer%is_counted = .true.
  end subroutine

  !> `device` becomes a new reference to `handle`.
  subroutine share_device(handle, device)
    type(c_ptr), intent(in) :: handle
    type(mfy_device), intent(inout) :: device
    call c_device_retain(handle)
    call release_device(device)
    device%c_handle = handle
  end subroutine

  !> For a call where a null device has a meaning, which only an absent one is to have.
  integer(c_int) function choose_device(device, chosen)
    type(mfy_device), intent(in), optional :: device
    type(mfy_device), intent(out) :: chosen
    choose_device = mfy_ok
    if (.not. present(device)) return
    chosen = device
    if (.not. c_associated(device%c_handle)) choose_device = fail(mfy_error_invalid_argument, "the device is not open")
  end function

  !> Fails if one of the buffers is that of an array that has been unmapped since.
  integer(c_int) function check_lent(buffer, other)
    type(mfy_buffer), intent(in) :: buffer
    type(mfy_buffer), intent(in), optional :: other
    check_lent = c_check_lender(buffer%lent_by)
    if (check_lent == mfy_ok .and. present(other)) check_lent = c_check_lender(other%lent_by)
  end function

  !> A collective call must be made even for an array that has been unmapped, with a buffer that fails it on all ranks.
  type(c_buffer) function for_all_ranks(buffer)
    type(mfy_buffer), intent(in) :: buffer
    for_all_ranks = buffer%c_handle
    if (check_lent(buffer) /= mfy_ok) for_all_ranks%allocation = c_null_ptr
  end function

  impure elemental subroutine release_buffer(buffer)
    type(mfy_buffer), intent(inout) :: buffer
    if (buffer%is_counted) call c_buffer_release(buffer%c_handle)
    buffer%c_handle = c_buffer()
    buffer%lent_by = lender()
    buffer%is_counted = .false.
  end subroutine

  impure elemental subroutine release_device(device)
    type(mfy_device), intent(inout) :: device
    call c_device_release(device%c_handle)
    device = mfy_device()
  end subroutine

  impure elemental subroutine release_stream(stream)
    type(mfy_stream), intent(inout) :: stream
    call c_stream_release(stream%c_handle)
    stream = mfy_stream()
  end subroutine

  impure elemental subroutine release_event(event)
    type(mfy_event), intent(inout) :: event
    call c_event_release(event%c_handle)
    event = mfy_event()
  end subroutine

  impure elemental subroutine release_kernel(kernel)
    type(mfy_kernel), intent(inout) :: kernel
    call c_kernel_release(kernel%c_handle)
    kernel = mfy_kernel()
  end subroutine

  impure elemental subroutine release_team(team)
    type(mfy_team), intent(inout) :: team
    call c_team_release(team%c_handle)
    team = mfy_team()
  end subroutine

  impure elemental subroutine release_request(request)
    type(mfy_request), intent(inout) :: request
    call c_request_release(request%c_handle)
    request = mfy_request()
  end subroutine
end module memferry_handle
