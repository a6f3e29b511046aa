!> Which route a copy took, and why.
module memferry_transfer
  use, intrinsic :: iso_c_binding
  use memferry_status
  implicit none
  private
  public :: mfy_route_name, mfy_transfer_reason

  integer(c_int), parameter, public :: &
    mfy_route_none = 0, mfy_route_direct = 1, mfy_route_driver = 2, mfy_route_staged = 3, mfy_route_packed = 4

  !> What a copy did. A split copy reports the route that carried most bytes.
  type, bind(c), public :: mfy_transfer
    integer(c_int) :: route = mfy_route_none
    type(c_ptr) :: reason = c_null_ptr  ! mfy_transfer_reason reads it
    integer(c_int64_t) :: bytes = 0
  end type

  interface
    pure type(c_ptr) function c_route_name(route) bind(c, name="mfy_route_name")
      import
      integer(c_int), value :: route
    end function
  end interface

contains

  !> "direct", "staged" and so on.
  function mfy_route_name(route) result(name)
    integer(c_int), intent(in) :: route
    character(length_at(c_route_name(route))) :: name
    call from_c_string(c_route_name(route), name)
  end function

  !> Text for people; its wording may change.
  function mfy_transfer_reason(transfer) result(reason)
    type(mfy_transfer), intent(in) :: transfer
    character(length_at(transfer%reason)) :: reason
    call from_c_string(transfer%reason, reason)
  end function
end module memferry_transfer
