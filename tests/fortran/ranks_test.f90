!> Teams from Fortran, on two ranks or more.
program ranks_test
  use checks
  use memferry_mpi
  use mpi_f08
  implicit none
  type(mfy_team) :: team
  integer :: rank, ranks, next, previous

  call mfy_mpi_team_create(MPI_COMM_WORLD%mpi_val, team, stat=stat, errmsg=errmsg)
  call expect_error(mfy_error_misuse, "MPI_Init", "a team needs MPI to be running")
  call MPI_Init()
  call mfy_mpi_open_device(MPI_COMM_WORLD%mpi_val, device)
  call mfy_mpi_team_create(MPI_COMM_WORLD%mpi_val, team, device, cuda_aware=.false.)
  call mfy_team_get_info(team, node_rank=rank, node_size=ranks)
  call mfy_stream_create(device, stream)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  call sections_of_mapped_arrays_are_sent()
  call faces_go_along_a_line_of_ranks()
  call sections_with_gaps_are_messages()
  call each_type_is_reduced()
  call one_ranks_unmapped_array_fails_a_reduction_on_all()
  call one_ranks_unopened_device_fails_a_team_on_all()
  call symmetric_memory_is_a_window()
  call symmetric_scratch_grows_to_the_largest_request()
  call MPI_Finalize()
  call mfy_team_barrier(team, stat, errmsg)
  call expect_error(mfy_error_misuse, "finalised", "a team does not outlive MPI")
  call mfy_release(team)
  call finish()

contains

  subroutine sections_of_mapped_arrays_are_sent()
    integer(int32), target :: a(50, 3)
    type(mfy_buffer) :: columns(3), short
    integer :: j
    a = rank
    call mfy_map_array(device, a)
    do j = 1, 3
      call mfy_find_array(device, a(:, j), columns(j))
    end do
    call mfy_exchange(team, stream, columns(1), next, columns(2), previous, tag=7)
    call mfy_exchange(team, stream, columns(1), mfy_no_rank, columns(3), mfy_no_rank)
    if (rank == 0) call mfy_send(team, stream, columns(1), 1)
    if (rank == 1) call mfy_receive(team, stream, columns(3), 0)
    call mfy_update_host(stream, a)
    call expect(all(a(:, 2) == previous) .and. all(a(:, 3) == merge(0, rank, rank == 1)), "columns arrive")
    call mfy_find_array(device, a(1:10, 3), short)
    call mfy_exchange(team, stream, columns(1), next, short, previous, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "200 bytes", "a message of the wrong length is refused")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine faces_go_along_a_line_of_ranks()
    integer(int32), target :: u(0:4, 3, 2)
    type(mfy_buffer) :: outgoing, incoming
    type(mfy_transfer) :: moved
    type(MPI_Comm) :: line
    integer :: left, right
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .false., line)
    call MPI_Cart_shift(line, 0, 1, left, right)
    call MPI_Comm_free(line)
    u = rank
    call mfy_map_array(device, u)
    call mfy_allocate(device, size(u(0, :, :), kind=int64), 4_int64, outgoing)
    call mfy_allocate(device, size(u(0, :, :), kind=int64), 4_int64, incoming)
    call mfy_pack_section(stream, u(4, :, :), outgoing)
    call mfy_exchange(team, stream, outgoing, right, incoming, left, transfer=moved)
    if (left /= MPI_PROC_NULL) call mfy_unpack_section(stream, incoming, u(0, :, :))
    call mfy_update_host(stream, u)
    call expect(all(u(0, :, :) == max(rank - 1, 0)) .and. all(u(1:, :, :) == rank), "a face arrives")
    call expect(moved%bytes == merge(0, 24, rank == 0), "MPI_PROC_NULL stands for nobody")
    call mfy_unmap_array(device, u)
    call mfy_release(outgoing)
    call mfy_release(incoming)
  end subroutine

  subroutine sections_with_gaps_are_messages()
    real(real64), target :: u(0:4, 3, 2), expected(0:4, 3, 2), unmapped(6)
    type(mfy_request) :: requests(2)
    integer :: i
    expected = reshape([(i, i=1, 30)], shape(u))
    u = expected + 100*rank
    call mfy_map_array(device, u)
    call mfy_exchange(team, stream, u(3, :, :), next, u(0, :, :), previous)
    call mfy_start_receive(team, stream, u(4, :, 2:1:-1), next, requests(1), tag=1)
    call mfy_start_send(team, stream, u(1, :, :), previous, requests(2), tag=1)
    call mfy_team_progress(team)
    call mfy_request_wait_all(requests)
    call mfy_release(requests)
    call mfy_all_reduce(team, stream, u(2, :, :), mfy_float64, mfy_reduction_minimum)
    call mfy_update_host(stream, u)
    expected(0, :, :) = expected(3, :, :) + 100*previous
    expected(4, :, 2:1:-1) = expected(1, :, :) + 100*next
    expected(1:3:2, :, :) = expected(1:3:2, :, :) + 100*rank
    call expect(all(nint(u) == nint(expected)), "faces travel in element order, and their gaps are kept")
    if (rank == 0) call mfy_send(team, stream, unmapped, 1, stat=stat, errmsg=errmsg)
    if (rank == 0) call expect_error(mfy_error_not_found, "not mapped", "an unmapped array is not sent")
    if (rank == 1) call mfy_receive(team, stream, u(0, :, :), 0, stat=stat, errmsg=errmsg)
    if (rank == 1) call expect_error(mfy_error_invalid_argument, "rank 0 could not send", "the other end is told")
    call mfy_unmap_array(device, u)
  end subroutine

  subroutine each_type_is_reduced()
    type(mfy_buffer) :: buffer
    type(mfy_request) :: request
    complex(real64) :: z
    integer(int64) :: pair(2)
    logical :: ready
    call mfy_allocate(device, 1_int64, 16_int64, buffer)
    call mfy_upload(stream, cmplx(1, rank, real64), buffer)
    call mfy_all_reduce(team, stream, buffer, mfy_complex128, mfy_reduction_sum)
    call mfy_download(stream, buffer, z)
    call expect(nint(z%re) == ranks .and. nint(z%im) == ranks*(ranks - 1)/2, "complex numbers are summed")
    call mfy_upload(stream, [int(rank, int64), -rank*2_int64**40], buffer)
    call mfy_start_all_reduce(team, stream, buffer, mfy_int64, mfy_reduction_minimum, request)
    ready = .false.
    do while (.not. ready)
      call mfy_request_ready(request, ready)
    end do
    call mfy_download(stream, buffer, pair)
    call expect(all(pair == [0_int64, (1 - ranks)*2_int64**40]), "a reduction runs without waiting")
    call mfy_release(request)
    call mfy_release(buffer)
  end subroutine

  subroutine one_ranks_unmapped_array_fails_a_reduction_on_all()
    real(real32), target :: a(4)
    type(mfy_buffer) :: a_d
    a = 1
    call mfy_map_array(device, a)
    call mfy_find_array(device, a, a_d)
    if (rank == 1) call mfy_unmap_array(device, a)
    call mfy_all_reduce(team, stream, a_d, mfy_float32, mfy_reduction_sum, stat=stat, errmsg=errmsg)
    if (rank == 1) call expect_error(mfy_error_not_found, "unmapped", "the rank says why it failed")
    if (rank /= 1) call expect(index(errmsg, "unmapped") > 0, "the others say why")
    if (rank /= 1) call expect_error(mfy_error_out_of_range, "rank 1", "the others say who failed")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine one_ranks_unopened_device_fails_a_team_on_all()
    type(mfy_device) :: own
    type(mfy_team) :: other
    if (rank /= 1) own = device
    call mfy_mpi_team_create(MPI_COMM_WORLD%mpi_val, other, own, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not open", "every rank hears of it")
  end subroutine

  subroutine symmetric_memory_is_a_window()
    type(mfy_buffer) :: symmetric
    type(MPI_Win) :: window
    integer(MPI_ADDRESS_KIND) :: displacement
    integer, asynchronous :: own
    integer, pointer :: slot
    type(c_ptr) :: address
    integer :: memory
    call mfy_symmetric_allocate(team, rank + 1_int64, 4_int64, symmetric, stat, errmsg)
    call expect_error(mfy_error_size_mismatch, "different sizes", "the ranks agree on a size")
    call mfy_symmetric_allocate(team, 1_int64, 4_int64, symmetric)
    own = rank
    call mfy_mpi_window(team, symmetric, next, window%mpi_val, displacement)
    call MPI_Win_fence(0, window)
    call MPI_Put(own, 1, MPI_INTEGER, next, displacement, 1, MPI_INTEGER, window)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, window)
    call expect(all(words_in(symmetric) == [previous]), "a put arrives")
    call mfy_symmetric_locate(team, symmetric, address)
    call c_f_pointer(address, slot)
    call mfy_team_get_info(team, symmetric_memory=memory)
    call expect(slot == previous .and. memory == mfy_memory_pinned, "the host finds it at the engine's address")
    call mfy_symmetric_free(team, symmetric)
  end subroutine

  subroutine symmetric_scratch_grows_to_the_largest_request()
    type(mfy_scratch), save :: scratch = mfy_scratch(mfy_scratch_symmetric)
    type(mfy_buffer) :: side
    call mfy_team_reserve_scratch(team, scratch, (rank + 1)*100_int64)
    call mfy_scratch_device_buffer(scratch, side)
    call expect(mfy_buffer_size(side) == ranks*100, "the scratch has the largest size")
    if (rank /= 0) call mfy_release(side)
    call mfy_team_release_scratch(team, stat, errmsg)
    call expect_error(mfy_error_busy, "handle", "one rank's handle keeps the scratch")
    call mfy_release(side)
    call mfy_team_release_scratch(team)
    call mfy_scratch_release(scratch)
  end subroutine
end program ranks_test
