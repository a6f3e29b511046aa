!> The solver's three kernels. Their forms for OpenCL, CUDA and HIP are read from files, and those for the host are here.
module poisson_kernels
  use, intrinsic :: iso_c_binding
  use memferry
  implicit none
  private
  public :: create_kernels, launch_over

  type(mfy_kernel), public :: stencil, combine, row_dots

contains

  subroutine create_kernels(folder)
    character(*), intent(in) :: folder
    type(mfy_parameter), parameter :: count = mfy_parameter(mfy_argument_value, 4), &
                                      factor = mfy_parameter(mfy_argument_value, 8), &
                                      input = mfy_parameter(mfy_argument_const_buffer, 8), &
                                      output = mfy_parameter(mfy_argument_buffer, 8)
    character(:), allocatable :: opencl, ptx, hip
    call read_file(folder//"/kernels.cl", opencl)
    call read_file(folder//"/kernels.ptx", ptx)
    call read_file(folder//"/kernels.hip", hip)
    call mfy_kernel_create(stencil, "stencil", opencl=opencl, cuda=ptx, hip=hip, host=stencil_on_host, &
                           host_parameters=[count, count, count, count, input, output])
    call mfy_kernel_create(combine, "combine", opencl=opencl, cuda=ptx, hip=hip, host=combine_on_host, &
                           host_parameters=[count, factor, input, factor, output])
    call mfy_kernel_create(row_dots, "row_dots", opencl=opencl, cuda=ptx, hip=hip, host=row_dots_on_host, &
                           host_parameters=[count, count, input, input, output])
  end subroutine

  !> In groups of one size, so that a driver compiles each kernel once for all grids.
  subroutine launch_over(items, stream, kernel, arguments)
    integer, intent(in) :: items
    type(mfy_stream), intent(in) :: stream
    type(mfy_kernel), intent(in) :: kernel
    type(mfy_argument), intent(in) :: arguments(:)
    integer, parameter :: group = 64
    call mfy_launch(stream, kernel, [(items + group - 1)/group*group], arguments, group=[group])
  end subroutine

  subroutine read_file(path, text)
    character(*), intent(in) :: path
    character(:), allocatable, intent(out) :: text
    integer :: unit, length
    open (newunit=unit, file=path, access="stream", status="old", action="read")
    inquire (unit, size=length)
    allocate (character(length) :: text)
    read (unit) text
    close (unit)
  end subroutine

  integer(c_int) function stencil_on_host(grid, arguments, data) result(status) bind(c)
    type(mfy_grid), intent(in) :: grid
    type(mfy_host_argument), intent(in) :: arguments(*)
    type(c_ptr), value :: data
    integer(c_int), pointer :: w, h, first, columns
    real(c_double), pointer :: x(:, :), y(:, :)
    integer :: i
    call c_f_pointer(arguments(1)%data, w)
    call c_f_pointer(arguments(2)%data, h)
    call c_f_pointer(arguments(3)%data, first)
    call c_f_pointer(arguments(4)%data, columns)
    call c_f_pointer(arguments(5)%data, x, [w + 2, h + 2])
    call c_f_pointer(arguments(6)%data, y, [w + 2, h + 2])
    do i = first + 1, first + columns
      y(i, 2:h + 1) = 4*x(i, 2:h + 1) - x(i - 1, 2:h + 1) - x(i + 1, 2:h + 1) - x(i, :h) - x(i, 3:)
    end do
    status = mfy_ok
  end function

  integer(c_int) function combine_on_host(grid, arguments, data) result(status) bind(c)
    type(mfy_grid), intent(in) :: grid
    type(mfy_host_argument), intent(in) :: arguments(*)
    type(c_ptr), value :: data
    integer(c_int), pointer :: count
    real(c_double), pointer :: a, b, x(:), y(:)
    call c_f_pointer(arguments(1)%data, count)
    call c_f_pointer(arguments(2)%data, a)
    call c_f_pointer(arguments(3)%data, x, [count])
    call c_f_pointer(arguments(4)%data, b)
    call c_f_pointer(arguments(5)%data, y, [count])
    y = a*x + b*y
    status = mfy_ok
  end function

  integer(c_int) function row_dots_on_host(grid, arguments, data) result(status) bind(c)
    type(mfy_grid), intent(in) :: grid
    type(mfy_host_argument), intent(in) :: arguments(*)
    type(c_ptr), value :: data
    integer(c_int), pointer :: w, h
    real(c_double), pointer :: x(:, :), y(:, :), sums(:)
    call c_f_pointer(arguments(1)%data, w)
    call c_f_pointer(arguments(2)%data, h)
    call c_f_pointer(arguments(3)%data, x, [w + 2, h + 2])
    call c_f_pointer(arguments(4)%data, y, [w + 2, h + 2])
    call c_f_pointer(arguments(5)%data, sums, [h])
    sums = sum(x(2:w + 1, 2:h + 1)*y(2:w + 1, 2:h + 1), dim=1)
    status = mfy_ok
  end function
end module poisson_kernels
