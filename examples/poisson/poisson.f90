!> Solves Poisson's equation on the unit square by conjugate gradients, with each rank holding a strip. It does so on
!> two grids, and checks that the error falls with the square of the spacing.
!>
!> Usage: mpirun -n RANKS example_poisson FOLDER, where FOLDER has kernels.cl and kernels.ptx
program poisson
  use, intrinsic :: iso_c_binding
  use memferry
  use memferry_mpi
  use mpi_f08
  use poisson_kernels
  implicit none

  !> The edge that a strip shares with one neighbour.
  type :: halo
    integer :: neighbour = mfy_no_rank
    integer, allocatable :: own(:), ghosts(:)  ! indices into the strip
    type(mfy_buffer) :: outgoing, incoming
  end type

  integer(c_int64_t), parameter :: double = c_sizeof(0.0_c_double)
  type(mfy_team) :: team
  type(mfy_device) :: device
  type(mfy_stream) :: stream
  type(mfy_scratch) :: scratch
  integer :: rank, ranks, provided
  integer :: width, height  ! of the strip, without its border
  character(4096) :: folder
  real(c_double) :: coarse, fine, order

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)  ! memferry has worker threads, which never call MPI
  call mfy_mpi_team_create(MPI_COMM_WORLD%mpi_val, team)
  call mfy_team_get_info(team, rank=rank, size=ranks, device=device)
  call mfy_stream_create(device, stream)
  call get_command_argument(1, folder)
  if (folder == "") error stop "name the folder that has kernels.cl and kernels.ptx"
  call create_kernels(trim(folder))

  coarse = solve(15)
  fine = solve(31)
  order = log(coarse/fine)/log(2.0_c_double)
  if (rank == 0) print '(a, f5.3)', "order of convergence: ", order
  if (.not. abs(order - 2) < 0.05) error stop "the solution does not converge at second order"

  call mfy_release(stencil)
  call mfy_release(combine)
  call mfy_release(row_dots)
  call mfy_scratch_release(scratch)
  call mfy_team_close(team)
  call mfy_release(team)
  call mfy_release(stream)
  call mfy_release(device)
  call MPI_Finalize()

contains

  !> The solution is bump(x) * bump(y).
  elemental real(c_double) function bump(x)
    real(c_double), intent(in) :: x
    bump = x*(1 - x)*exp(x)
  end function

  !> Its second derivative, negated.
  elemental real(c_double) function curvature(x)
    real(c_double), intent(in) :: x
    curvature = x*(x + 3)*exp(x)
  end function

  !> Gives the greatest error on a grid of n by n inner points.
  real(c_double) function solve(n) result(error)
    integer, intent(in) :: n
    real(c_double), allocatable, target :: u(:, :), r(:, :)
    real(c_double), allocatable :: x(:)
    type(mfy_buffer) :: u_d, r_d
    real(c_double) :: h
    integer :: first, i, j, iterations

    if (ranks > n) error stop "there are more ranks than columns"
    h = 1.0_c_double/(n + 1)
    first = rank*n/ranks
    width = (rank + 1)*n/ranks - first
    height = n
    allocate (x, source=[((first + i)*h, i=1, width)])
    allocate (u(0:width + 1, 0:height + 1), r(0:width + 1, 0:height + 1), source=0.0_c_double)
    do j = 1, height
      r(1:width, j) = h**2*(curvature(x)*bump(j*h) + bump(x)*curvature(j*h))
    end do

    call mfy_map_array(device, u)
    call mfy_map_array(device, r)
    call mfy_find_array(device, u, u_d)
    call mfy_find_array(device, r, r_d)
    call conjugate_gradients(u_d, r_d, iterations)
    call mfy_update_host(stream, u)
    call mfy_unmap_array(device, u)
    call mfy_unmap_array(device, r)

    error = maxval([(maxval(abs(u(1:width, j) - bump(x)*bump(j*h))), j=1, height)])
    call MPI_Allreduce(MPI_IN_PLACE, error, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
    if (rank == 0) print '(i0, a, i0, a, es9.3)', n, " points a side: ", iterations, " iterations, error ", error
  end function

  !> `u` starts as zero, so `r` starts as the right-hand side.
  subroutine conjugate_gradients(u, r, iteration)
    type(mfy_buffer), intent(in) :: u, r
    integer, intent(out) :: iteration
    real(c_double), parameter :: one = 1, tolerance = 1e-8_c_double
    type(mfy_buffer) :: p, q
    type(halo) :: halos(2)
    real(c_double) :: alpha, rr, last_rr, first_rr
    integer(c_int64_t) :: allocations

    call mfy_allocate(device, mfy_buffer_size(u)/double, double, p)
    call mfy_allocate(device, mfy_buffer_size(u)/double, double, q)
    call mfy_copy(stream, r, p)
    call mfy_fill(stream, q, 0.0_c_double)
    if (rank > 0) call connect(halos(1), rank - 1, own=1, ghost=0)
    if (rank < ranks - 1) call connect(halos(2), rank + 1, own=width, ghost=width + 1)

    rr = dot(r, r)
    first_rr = rr
    allocations = 0
    do iteration = 1, height**2
      call multiply(p, q, pack(halos, halos%neighbour /= mfy_no_rank))
      alpha = rr/dot(p, q)
      call update(alpha, p, one, u)
      call update(-alpha, q, one, r)
      last_rr = rr
      rr = dot(r, r)
      if (rr < tolerance**2*first_rr) exit
      call update(one, r, rr/last_rr, p)
      if (iteration == 1) allocations = driver_allocations()
    end do
    if (driver_allocations() /= allocations) error stop "the driver allocated memory after the first iteration"

    call mfy_release(p)
    call mfy_release(q)
    call mfy_release(halos%outgoing)
    call mfy_release(halos%incoming)
  end subroutine

  subroutine connect(edge, neighbour, own, ghost)
    type(halo), intent(inout) :: edge
    integer, intent(in) :: neighbour, own, ghost
    integer :: j
    edge%neighbour = neighbour
    edge%own = [(j*(width + 2) + own + 1, j=1, height)]
    edge%ghosts = [(j*(width + 2) + ghost + 1, j=1, height)]
    call mfy_allocate(device, height, double, edge%outgoing)
    call mfy_allocate(device, height, double, edge%incoming)
  end subroutine

  !> product = A field. The halos travel while the columns that need none are computed.
  subroutine multiply(field, product, edges)
    type(mfy_buffer), intent(in) :: field, product
    type(halo), intent(in) :: edges(:)
    type(mfy_request) :: sends(size(edges)), receives(size(edges))
    integer :: i
    do i = 1, size(edges)
      call mfy_start_receive(team, stream, edges(i)%incoming, edges(i)%neighbour, receives(i))
      call mfy_copy_blocks(stream, field, edges(i)%outgoing, double, source_indices=edges(i)%own)
      call mfy_start_send(team, stream, edges(i)%outgoing, edges(i)%neighbour, sends(i))
    end do
    if (width > 2) call apply_stencil(field, product, first=2, columns=width - 2)
    do i = 1, size(edges)
      call mfy_request_wait(receives(i))
      call mfy_copy_blocks(stream, edges(i)%incoming, field, double, destination_indices=edges(i)%ghosts)
      call mfy_request_wait(sends(i))
    end do
    call apply_stencil(field, product, first=1, columns=1)
    call apply_stencil(field, product, first=width, columns=1)
    call mfy_release(sends)
    call mfy_release(receives)
  end subroutine

  subroutine apply_stencil(x, y, first, columns)
    type(mfy_buffer), intent(in) :: x, y
    integer, intent(in) :: first, columns
    call launch_over(columns*height, stream, stencil, [mfy_value_argument(width), mfy_value_argument(height), &
                                                       mfy_value_argument(first), mfy_value_argument(columns), &
                                                       mfy_const_buffer_argument(x), mfy_buffer_argument(y)])
  end subroutine

  !> y = a x + b y
  subroutine update(a, x, b, y)
    real(c_double), intent(in) :: a, b
    type(mfy_buffer), intent(in) :: x, y
    integer :: count
    count = (width + 2)*(height + 2)
    call launch_over(count, stream, combine, [mfy_value_argument(count), mfy_value_argument(a), &
                                              mfy_const_buffer_argument(x), mfy_value_argument(b), &
                                              mfy_buffer_argument(y)])
  end subroutine

  !> The kernel leaves a sum for each row in the scratch, and the ranks add those up on its pinned side.
  real(c_double) function dot(x, y)
    type(mfy_buffer), intent(in) :: x, y
    type(mfy_buffer) :: sides(2), on_device, on_host
    type(c_ptr) :: address
    real(c_double), pointer :: sums(:)
    call mfy_scratch_reserve(scratch, device, height*double)
    call mfy_scratch_device_buffer(scratch, sides(1))
    call mfy_scratch_host_buffer(scratch, sides(2))
    call mfy_buffer_slice(sides(1), 0, height*double, on_device)
    call mfy_buffer_slice(sides(2), 0, height*double, on_host)
    call launch_over(height, stream, row_dots, [mfy_value_argument(width), mfy_value_argument(height), &
                                                mfy_const_buffer_argument(x), mfy_const_buffer_argument(y), &
                                                mfy_buffer_argument(on_device)])
    call mfy_copy(stream, on_device, on_host)
    call mfy_all_reduce(team, stream, on_host, mfy_float64, mfy_reduction_sum)
    call mfy_buffer_data(on_host, address)
    call c_f_pointer(address, sums, [height])
    dot = sum(sums)
    call mfy_release(sides)
  end function

  integer(c_int64_t) function driver_allocations()
    type(mfy_memory_stats) :: on_device, pinned
    call mfy_device_get_stats(device, on_device, pinned)
    driver_allocations = on_device%driver_allocations + pinned%driver_allocations
  end function
end program poisson
