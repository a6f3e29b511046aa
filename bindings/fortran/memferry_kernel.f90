!> Launching your kernels on buffers.
module memferry_kernel
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_host_kernel, mfy_kernel_create, mfy_kernel_build, mfy_launch
  public :: mfy_buffer_argument, mfy_const_buffer_argument, mfy_value_argument, mfy_local_argument

  integer(c_int), parameter, public :: &
    mfy_argument_buffer = 1, mfy_argument_const_buffer = 2, mfy_argument_value = 3, mfy_argument_local = 4

  type, bind(c), public :: mfy_grid
    integer(c_int) :: rank = 0
    integer(c_int64_t) :: size(3) = 1, group(3) = 0
  end type

  !> What a host kernel is given for one argument. c_f_pointer makes a variable of it.
  type, bind(c), public :: mfy_host_argument
    type(c_ptr) :: data
    integer(c_int64_t) :: size
  end type

  !> What a host kernel takes, so that a launch can be checked. `size` is that of a value or of one element; 0 for any.
  type, bind(c), public :: mfy_parameter
    integer(c_int) :: kind
    integer(c_int64_t) :: size = 0
  end type

  integer, parameter :: words_in_value = 16

  !> Made by the four functions below. It holds a copy of its value.
  type, bind(c), public :: mfy_argument
    private
    integer(c_int) :: kind = 0
    type(mfy_buffer) :: buffer
    integer(c_int64_t) :: size = 0
    integer(c_int64_t) :: words(words_in_value) = 0
  end type

  type, bind(c) :: c_argument
    integer(c_int) :: kind
    type(c_buffer) :: buffer
    type(c_ptr) :: value
    integer(c_int64_t) :: size
  end type

  type, bind(c) :: c_owner
    type(c_funptr) :: release = c_null_funptr
    type(c_ptr) :: data = c_null_ptr
  end type

  type, bind(c) :: kernel_source
    integer(c_int64_t) :: struct_size = 0
    type(c_ptr) :: name = c_null_ptr, opencl = c_null_ptr, opencl_options = c_null_ptr, cuda = c_null_ptr
    integer(c_int64_t) :: cuda_size = 0
    type(c_funptr) :: host = c_null_funptr
    type(c_ptr) :: host_parameters = c_null_ptr
    integer(c_int64_t) :: host_parameter_count = 0
    type(c_owner) :: host_owner
    type(c_ptr) :: hip = c_null_ptr
    integer(c_int64_t) :: hip_size = 0
    type(c_ptr) :: hip_options = c_null_ptr
  end type

  abstract interface
    !> Called once a launch, for the whole grid, on any thread. Returns mfy_ok, or another code to fail its stream.
    integer(c_int) function mfy_host_kernel(grid, arguments, data) bind(c)
      import
      type(mfy_grid), intent(in) :: grid
      type(mfy_host_argument), intent(in) :: arguments(*)
      type(c_ptr), value :: data
    end function
  end interface

  interface
    integer(c_int) function c_kernel_create(source, kernel) bind(c, name="mfy_kernel_create")
      import
      type(kernel_source), intent(in) :: source
      type(c_ptr), intent(inout) :: kernel
    end function
    integer(c_int) function c_kernel_build(kernel, device) bind(c, name="mfy_kernel_build")
      import
      type(c_ptr), value :: kernel, device
    end function
    integer(c_int) function c_launch(stream, kernel, grid, arguments, argument_count) bind(c, name="mfy_launch")
      import
      type(c_ptr), value :: stream, kernel
      type(mfy_grid), intent(in) :: grid
      type(c_argument), intent(in) :: arguments(*)
      integer(c_int64_t), value :: argument_count
    end function
    type(c_ptr) function c_copy_bytes(to, from, size) bind(c, name="memcpy")
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: size
    end function
  end interface

contains

  !> A kernel in any of four forms, of which each device takes its own: OpenCL C source; PTX, or the bytes of a cubin
  !> or fatbin; HIP source, or the bytes of a code object; and a function for host and sim. Touches no device.
  subroutine mfy_kernel_create(kernel, name, opencl, opencl_options, cuda, host, host_parameters, stat, errmsg, &
                               hip, hip_options)
    type(mfy_kernel), intent(inout) :: kernel
    character(*), intent(in) :: name
    character(*), intent(in), optional :: opencl, opencl_options, cuda, hip, hip_options
    procedure(mfy_host_kernel), optional :: host
    type(mfy_parameter), intent(in), optional :: host_parameters(:)
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    character(:, kind=c_char), allocatable, target :: c_name, c_opencl, c_options, c_cuda, c_hip, c_hip_options
    type(mfy_parameter), allocatable, target :: parameters(:)
    type(kernel_source) :: source
    type(c_ptr) :: made
    integer(c_int) :: status
    source%struct_size = c_sizeof(source)
    call keep(trim(name), c_name, source%name)
    call keep(opencl, c_opencl, source%opencl)
    call keep(opencl_options, c_options, source%opencl_options)
    call keep(cuda, c_cuda, source%cuda)
    if (present(cuda)) source%cuda_size = len(cuda, c_int64_t)
    call keep(hip, c_hip, source%hip)
    if (present(hip)) source%hip_size = len(hip, c_int64_t)
    call keep(hip_options, c_hip_options, source%hip_options)
    if (present(host)) source%host = c_funloc(host)
    if (present(host_parameters)) then
      allocate (parameters, source=host_parameters)
      source%host_parameter_count = size(parameters)
      if (size(parameters) > 0) source%host_parameters = c_loc(parameters)
    end if
    status = c_kernel_create(source, made)
    call hand_over(status, made, kernel, stat, errmsg)
  end subroutine

  subroutine keep(text, copy, address)
    character(*), intent(in), optional :: text
    character(:, kind=c_char), allocatable, target, intent(inout) :: copy
    type(c_ptr), intent(inout) :: address
    if (.not. present(text)) return
    copy = text//c_null_char
    address = c_loc(copy)
  end subroutine

  !> Builds the kernel for a device now instead of at its first launch. A failure carries the compiler's log.
  subroutine mfy_kernel_build(kernel, device, stat, errmsg)
    type(mfy_kernel), intent(in) :: kernel
    type(mfy_device), intent(in) :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_kernel_build(c_of(kernel), c_of(device)), stat, errmsg)
  end subroutine

  !> What MFY_ARGUMENT_OF gives, or 0. An array of integers may stand for unsigned ones, which Fortran lacks.
  pure integer(c_int) function type_bits(element, is_scalar)
    type(fortran_element), intent(in) :: element
    logical, intent(in) :: is_scalar
    integer(c_int), parameter :: whole_number = 0, real_number = 2
    type_bits = 0
    if (element%code == real_number .or. (element%code == whole_number .and. is_scalar .and. element%size >= 4)) then
      type_bits = ior(shiftl(element%code, 8), shiftl(8*int(element%size, c_int), 16))
    end if
  end function

  !> The kernel may write it.
  pure type(mfy_argument) function mfy_buffer_argument(buffer) result(argument)
    type(mfy_buffer), intent(in) :: buffer
    argument%kind = ior(mfy_argument_buffer, type_bits(buffer%element, is_scalar=.false.))
    argument%buffer = buffer
  end function

  !> The kernel only reads it.
  pure type(mfy_argument) function mfy_const_buffer_argument(buffer) result(argument)
    type(mfy_buffer), intent(in) :: buffer
    argument%kind = ior(mfy_argument_const_buffer, type_bits(buffer%element, is_scalar=.false.))
    argument%buffer = buffer
  end function

  !> A scalar or a small array, of up to 128 bytes. It is not converted, so its kind must be the kernel's.
  type(mfy_argument) function mfy_value_argument(value) result(argument) bind(c, name="")
    type(*), intent(in), target :: value(..)
    integer(c_int64_t), target :: words(words_in_value)
    type(fortran_bytes) :: given
    type(c_ptr) :: copied
    given = bytes_of(value)
    argument%kind = ior(mfy_argument_value, type_bits(given%element, is_scalar=rank(value) == 0))
    words = 0
    if (outcome(mfy_ok) == mfy_ok .and. given%size <= c_sizeof(words)) argument%size = given%size
    if (argument%size > 0) copied = c_copy_bytes(c_loc(words), given%data, argument%size)
    argument%words = words
  end function

  !> A __local pointer; on CUDA and HIP no parameter, but dynamic shared memory.
  type(mfy_argument) function mfy_local_argument(bytes) result(argument)
    class(*), intent(in) :: bytes
    argument%kind = mfy_argument_local
    argument%size = count_of(bytes)
    if (outcome(mfy_ok) /= mfy_ok) argument%kind = 0  ! which the launch refuses
  end function

  !> Is queued. `grid` counts the work items on each of 1 to 3 axes, and `group` those of one group.
  subroutine mfy_launch(stream, kernel, grid, arguments, group, stat, errmsg)
    type(mfy_stream), intent(in) :: stream
    type(mfy_kernel), intent(in) :: kernel
    type(*), intent(in) :: grid(:)
    type(mfy_argument), intent(in), target :: arguments(:)
    type(*), intent(in), optional :: group(:)
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_argument) :: given(size(arguments))
    integer(c_int64_t), allocatable :: groups(:)
    type(mfy_grid) :: shape
    integer(c_int) :: status
    integer :: i
    if (present(group)) allocate (groups, source=counts_of(group))
    status = read_grid(counts_of(grid), groups, shape)
    do i = 1, size(arguments)
      if (status == mfy_ok .and. iand(arguments(i)%kind, 255) == mfy_argument_value .and. &
          arguments(i)%size == 0) then
        status = object(mfy_error_invalid_argument, &
                        "a value argument is empty, not contiguous or larger than 128 bytes")
      end if
      given(i) = c_argument(arguments(i)%kind, c_of(arguments(i)%buffer), c_loc(arguments(i)%words), &
                            arguments(i)%size)
    end do
    if (status == mfy_ok) status = c_launch(c_of(stream), c_of(kernel), shape, given, size(given, kind=c_int64_t))
    call report(status, stat, errmsg)
  end subroutine

  integer(c_int) function read_grid(grid, group, shape) result(status)
    integer(c_int64_t), intent(in) :: grid(:)
    integer(c_int64_t), intent(in), optional :: group(:)
    type(mfy_grid), intent(out) :: shape
    status = mfy_ok
    shape%rank = size(grid)
    if (size(grid) > size(shape%size)) return  ! the launch refuses that rank
    shape%size(:size(grid)) = grid
    if (present(group)) then
      if (size(group) == size(grid)) shape%group(:size(grid)) = group
      if (size(group) /= size(grid)) then
        status = object(mfy_error_invalid_argument, "the grid and its group differ in rank")
      end if
    end if
    if (any([shape%size, shape%group] < 0)) then
      status = object(mfy_error_invalid_argument, "a size of the grid is negative")
    end if
  end function
end module memferry_kernel
