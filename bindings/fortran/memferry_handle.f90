!> The handles, and their release. Assignment copies a handle but not its reference. Once one copy has been released or
!> filled in again the others are stale: using one is an error, and releasing one does nothing.
module memferry_handle
  use, intrinsic :: iso_c_binding
  use memferry_status
  implicit none
  private
  public :: mfy_release, bytes_of, c_of, choose_device, end_ticket, hand_over, is_live, new_ticket, share_device
  public :: c_buffer_release

  ! Each `c_handle` is what the C API takes. binding.h says what a ticket is.
  type, bind(c), public :: mfy_device
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type
  type, bind(c), public :: mfy_stream
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type
  type, bind(c), public :: mfy_event
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type
  type, bind(c), public :: mfy_kernel
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type
  type, bind(c), public :: mfy_team
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type
  type, bind(c), public :: mfy_request
    type(c_ptr) :: c_handle = c_null_ptr
    integer(c_int64_t) :: ticket = 0
  end type

  type, bind(c), public :: c_buffer
    type(c_ptr) :: allocation = c_null_ptr
    integer(c_int64_t) :: offset = 0, size = 0
  end type
  type, bind(c), public :: fortran_element
    integer(c_int64_t) :: size = 0
    integer(c_int) :: code = -1
  end type
  type, bind(c), public :: fortran_bytes
    type(c_ptr) :: data
    integer(c_int64_t) :: size
    type(fortran_element) :: element
  end type

  type, bind(c), public :: mfy_buffer
    type(c_buffer) :: c_handle
    integer(c_int64_t) :: ticket = 0, mark = 7885636482918213991_c_int64_t
    type(fortran_element) :: element
    !> False for a slice and for the buffer of a mapped array, which need no release.
    logical(c_bool) :: is_counted = .false.
  end type

  !> Lets go of a handle, or of an array of them, and clears it. A repeat does nothing.
  interface mfy_release
    module procedure release_device, release_stream, release_event, release_kernel, release_team, release_request, &
      release_buffer
  end interface

  !> What the C API takes. A stale handle is objected to.
  interface c_of
    module procedure c_of_device, c_of_stream, c_of_event, c_of_kernel, c_of_team, c_of_request, c_of_buffer
  end interface

  !> Reports `status`. If it is good, the handle is released and takes over the reference `made`.
  interface hand_over
    module procedure take_device, take_stream, take_event, take_kernel, take_team, take_request, take_buffer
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
    subroutine c_device_retain(device) bind(c, name="mfy_device_retain")
      import
      type(c_ptr), value :: device
    end subroutine
    integer(c_int64_t) function new_ticket() bind(c, name="mfy_fortran_new_ticket")
      import
    end function
    logical(c_bool) function is_live(ticket) bind(c, name="mfy_fortran_is_live")
      import
      integer(c_int64_t), value :: ticket
    end function
    logical(c_bool) function end_ticket(ticket) bind(c, name="mfy_fortran_end_ticket")
      import
      integer(c_int64_t), value :: ticket
    end function
    type(c_buffer) function c_handle_of(buffer) bind(c, name="mfy_fortran_handle_of")
      import
      type(mfy_buffer), intent(in) :: buffer
    end function
    logical(c_bool) function c_may_copy(held, given) bind(c, name="mfy_fortran_may_copy")
      import
      type(fortran_element), value :: held, given
    end function
    type(fortran_bytes) function bytes_of(array) bind(c, name="mfy_fortran_bytes_of")
      import
      type(*), intent(in) :: array(..)
    end function
  end interface

contains

  !> `device` becomes a new reference to `handle`.
  subroutine share_device(handle, device)
    type(c_ptr), intent(in) :: handle
    type(mfy_device), intent(inout) :: device
    call c_device_retain(handle)
    call take_device(mfy_ok, handle, device)
  end subroutine

  !> For a call where a null device has a meaning, which only an absent one is to have.
  integer(c_int) function choose_device(device, chosen)
    type(mfy_device), intent(in), optional :: device
    type(c_ptr), intent(out) :: chosen
    choose_device = mfy_ok
    chosen = c_null_ptr
    if (.not. present(device)) return
    chosen = c_of(device)
    if (.not. c_associated(chosen)) choose_device = object(mfy_error_invalid_argument, "the device is not open")
  end function

  type(c_ptr) function unless_stale(handle, ticket, what)
    type(c_ptr), intent(in) :: handle
    integer(c_int64_t), intent(in) :: ticket
    character(*), intent(in) :: what
    integer(c_int) :: status
    unless_stale = handle
    if (is_live(ticket)) return
    unless_stale = c_null_ptr
    status = object(mfy_error_not_found, "the "//what//" is stale: the variable that it was assigned from has been "// &
                    "released or filled in again")
  end function

  !> With `copied`, it also objects if the buffer's elements are of another type than those.
  impure elemental type(c_buffer) function c_of_buffer(buffer, copied)
    type(mfy_buffer), intent(in) :: buffer
    type(fortran_element), intent(in), optional :: copied
    c_of_buffer = c_handle_of(buffer)
    if (.not. present(copied)) return
    if (.not. c_may_copy(buffer%element, copied)) c_of_buffer = c_buffer(size=1)
  end function

  subroutine take_buffer(status, made, buffer, stat, errmsg, element)
    integer(c_int), intent(in) :: status
    type(c_buffer), intent(in) :: made
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(fortran_element), intent(in), optional :: element
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    call release_buffer(buffer)
    buffer%c_handle = made
    buffer%ticket = new_ticket()
    buffer%is_counted = .true.
    if (present(element)) buffer%element = element
  end subroutine

  impure elemental subroutine release_buffer(buffer)
    type(mfy_buffer), intent(inout) :: buffer
    type(mfy_buffer) :: empty
    if (buffer%is_counted) then
      if (end_ticket(buffer%ticket)) call c_buffer_release(buffer%c_handle)
    end if
    buffer = empty
  end subroutine

  impure elemental type(c_ptr) function c_of_device(device)
    type(mfy_device), intent(in) :: device
    c_of_device = unless_stale(device%c_handle, device%ticket, "device")
  end function

  subroutine take_device(status, made, device, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_device), intent(inout) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_device(device)
    if (status == mfy_ok) device = mfy_device(made, new_ticket())
  end subroutine

  impure elemental subroutine release_device(device)
    type(mfy_device), intent(inout) :: device
    if (end_ticket(device%ticket)) call c_device_release(device%c_handle)
    device = mfy_device()
  end subroutine

  impure elemental type(c_ptr) function c_of_stream(stream)
    type(mfy_stream), intent(in) :: stream
    c_of_stream = unless_stale(stream%c_handle, stream%ticket, "stream")
  end function

  subroutine take_stream(status, made, stream, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_stream), intent(inout) :: stream
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_stream(stream)
    if (status == mfy_ok) stream = mfy_stream(made, new_ticket())
  end subroutine

  impure elemental subroutine release_stream(stream)
    type(mfy_stream), intent(inout) :: stream
    if (end_ticket(stream%ticket)) call c_stream_release(stream%c_handle)
    stream = mfy_stream()
  end subroutine

  impure elemental type(c_ptr) function c_of_event(event)
    type(mfy_event), intent(in) :: event
    c_of_event = unless_stale(event%c_handle, event%ticket, "event")
  end function

  subroutine take_event(status, made, event, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_event), intent(inout) :: event
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_event(event)
    if (status == mfy_ok) event = mfy_event(made, new_ticket())
  end subroutine

  impure elemental subroutine release_event(event)
    type(mfy_event), intent(inout) :: event
    if (end_ticket(event%ticket)) call c_event_release(event%c_handle)
    event = mfy_event()
  end subroutine

  impure elemental type(c_ptr) function c_of_kernel(kernel)
    type(mfy_kernel), intent(in) :: kernel
    c_of_kernel = unless_stale(kernel%c_handle, kernel%ticket, "kernel")
  end function

  subroutine take_kernel(status, made, kernel, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_kernel), intent(inout) :: kernel
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_kernel(kernel)
    if (status == mfy_ok) kernel = mfy_kernel(made, new_ticket())
  end subroutine

  impure elemental subroutine release_kernel(kernel)
    type(mfy_kernel), intent(inout) :: kernel
    if (end_ticket(kernel%ticket)) call c_kernel_release(kernel%c_handle)
    kernel = mfy_kernel()
  end subroutine

  impure elemental type(c_ptr) function c_of_team(team)
    type(mfy_team), intent(in) :: team
    c_of_team = unless_stale(team%c_handle, team%ticket, "team")
  end function

  subroutine take_team(status, made, team, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_team), intent(inout) :: team
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_team(team)
    if (status == mfy_ok) team = mfy_team(made, new_ticket())
  end subroutine

  impure elemental subroutine release_team(team)
    type(mfy_team), intent(inout) :: team
    if (end_ticket(team%ticket)) call c_team_release(team%c_handle)
    team = mfy_team()
  end subroutine

  impure elemental type(c_ptr) function c_of_request(request)
    type(mfy_request), intent(in) :: request
    c_of_request = unless_stale(request%c_handle, request%ticket, "request")
  end function

  subroutine take_request(status, made, request, stat, errmsg)
    integer(c_int), intent(in) :: status
    type(c_ptr), intent(in) :: made
    type(mfy_request), intent(inout) :: request
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(status, stat, errmsg)
    if (status == mfy_ok) call release_request(request)
    if (status == mfy_ok) request = mfy_request(made, new_ticket())
  end subroutine

  impure elemental subroutine release_request(request)
    type(mfy_request), intent(inout) :: request
    if (end_ticket(request%ticket)) call c_request_release(request%c_handle)
    request = mfy_request()
  end subroutine
end module memferry_handle
