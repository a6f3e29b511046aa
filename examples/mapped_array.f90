!> An array of your own on a device: mapped once, found again where it is needed, and updated either way.
program mapped_array
  use, intrinsic :: iso_fortran_env
  use memferry
  implicit none
  type(mfy_device) :: device
  type(mfy_stream) :: stream
  type(mfy_buffer) :: first, last
  real(real64), allocatable, target :: u(:, :)
  type(mfy_transfer) :: moved
  integer :: stat
  character(300) :: errmsg

  allocate (u(1000, 8), source=0.0_real64)
  call mfy_device_open(device)
  call mfy_stream_create(device, stream)
  call mfy_map_array(device, u)

  u(:, 1) = 1.5
  call mfy_update_device(stream, u(:, 1))
  call mfy_find_array(device, u(:, 1), first)
  call mfy_find_array(device, u(:, 8), last)
  call mfy_copy(stream, first, last)
  call mfy_update_host(stream, u)
  if (nint(sum(u)) /= 3000) error stop "the last column is no copy of the first"

  call mfy_buffer_set_label(first, "u")
  call mfy_update_device(stream, u, transfer=moved)
  print '(i0, 4a)', moved%bytes, " bytes, ", mfy_route_name(moved%route), ": ", mfy_transfer_reason(moved)

  call mfy_fill(stream, u(1, :), 2.0_real64)
  call mfy_update_host(stream, u(1, :))
  if (nint(sum(u(1, :))) /= 16) error stop "the first row was not filled"

  call mfy_fill(stream, last, 1.0, stat=stat, errmsg=errmsg)
  if (stat /= mfy_ok) print '(a)', trim(errmsg)
  if (stat /= mfy_error_invalid_argument) error stop "a real of another kind was not refused"

  call mfy_unmap_array(device, u)
  call mfy_release(stream)
  call mfy_release(device)
end program mapped_array
