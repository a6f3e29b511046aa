!> Grow-only scratch buffers, which can be saved variables.
module memferry_scratch
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_scratch_reserve, mfy_scratch_capacity, mfy_scratch_host_buffer, mfy_scratch_device_buffer
  public :: mfy_scratch_release, mfy_device_release_scratch

  integer(c_int), parameter, public :: mfy_scratch_paired = 1, mfy_scratch_device_only = 2, mfy_scratch_symmetric = 3

  !> Paired, unless it starts as mfy_scratch(mfy_scratch_device_only) or the like. Do not copy it.
  type, bind(c), public :: mfy_scratch
    integer(c_int) :: kind = mfy_scratch_paired
    integer(c_int64_t) :: id = 0
  end type

  interface
    integer(c_int) function c_scratch_reserve(scratch, device, size) bind(c, name="mfy_scratch_reserve")
      import
      type(mfy_scratch), intent(inout) :: scratch
      type(c_ptr), value :: device
      integer(c_int64_t), value :: size
    end function
    integer(c_int) function c_scratch_capacity(scratch, capacity) bind(c, name="mfy_scratch_capacity")
      import
      type(mfy_scratch), intent(in) :: scratch
      integer(c_int64_t), intent(inout) :: capacity
    end function
    integer(c_int) function c_scratch_host(scratch, buffer) bind(c, name="mfy_scratch_host_buffer")
      import
      type(mfy_scratch), intent(in) :: scratch
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_scratch_device(scratch, buffer) bind(c, name="mfy_scratch_device_buffer")
      import
      type(mfy_scratch), intent(in) :: scratch
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_release_scratch(device) bind(c, name="mfy_device_release_scratch")
      import
      type(c_ptr), value :: device
    end function
    !> Frees one scratch; a team's at the first collective call after all ranks have done so. It can grow again.
    subroutine mfy_scratch_release(scratch) bind(c)
      import
      type(mfy_scratch), intent(inout) :: scratch
    end subroutine
  end interface

contains

  !> Does nothing if `size` bytes fit, and otherwise grows without keeping the contents.
  subroutine mfy_scratch_reserve(scratch, device, size, stat, errmsg)
    type(mfy_scratch), intent(inout) :: scratch
    type(mfy_device), intent(in) :: device
    class(*), intent(in) :: size
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_scratch_reserve(scratch, c_of(device), count_of(size)), stat, errmsg)
  end subroutine

  subroutine mfy_scratch_capacity(scratch, capacity, stat, errmsg)
    type(mfy_scratch), intent(in) :: scratch
    integer(c_int64_t), intent(inout) :: capacity
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_scratch_capacity(scratch, capacity), stat, errmsg)
  end subroutine

  !> A new reference to the pinned side's whole capacity: release it.
  subroutine mfy_scratch_host_buffer(scratch, buffer, stat, errmsg)
    type(mfy_scratch), intent(in) :: scratch
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: made
    integer(c_int) :: status
    status = c_scratch_host(scratch, made)
    call hand_over(status, made, buffer, stat, errmsg)
  end subroutine

  !> A new reference to the other side's whole capacity: release it.
  subroutine mfy_scratch_device_buffer(scratch, buffer, stat, errmsg)
    type(mfy_scratch), intent(in) :: scratch
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: made
    integer(c_int) :: status
    status = c_scratch_device(scratch, made)
    call hand_over(status, made, buffer, stat, errmsg)
  end subroutine

  !> Frees every scratch but the symmetric ones: of one device, or of all.
  subroutine mfy_device_release_scratch(device, stat, errmsg)
    type(mfy_device), intent(in), optional :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: chosen
    integer(c_int) :: status
    status = choose_device(device, chosen)
    if (status == mfy_ok) status = c_release_scratch(chosen)
    call report(status, stat, errmsg)
  end subroutine
end module memferry_scratch
