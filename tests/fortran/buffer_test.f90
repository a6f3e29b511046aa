!> Everything in the Fortran module that needs neither a mapped array nor MPI, on the default device.
module buffer_test_kernels
  use checks
  implicit none

  ! The driver doubles read only the outline of a kernel, and have a body for this name.
  character(*), parameter :: &
    opencl = "__kernel void add_amount(uint n, __global const uint* in, __global uint* out, uint amount) {"// &
             "  out[get_global_id(0)] = in[get_global_id(0)] + amount; }", &
    hip = 'extern "C" __global__ void add_amount(int n, const int* in, int* out, int amount) {}', &
    ptx = ".version 7.0"//achar(10)//".target sm_50"//achar(10)//".address_size 64"//achar(10)// &
          ".visible .entry add_amount(.param .u32 n, .param .u64 in, .param .u64 out, .param .u32 amount) { ret; }"

contains

  integer(c_int) function add_amount_on_host(grid, arguments, data) result(status) bind(c)
    type(mfy_grid), intent(in) :: grid
    type(mfy_host_argument), intent(in) :: arguments(*)
    type(c_ptr), value :: data
    integer(c_int), pointer :: from(:), to(:), amount
    call c_f_pointer(arguments(2)%data, from, [grid%size(1)])
    call c_f_pointer(arguments(3)%data, to, [grid%size(1)])
    call c_f_pointer(arguments(4)%data, amount)
    to = from + amount
    status = merge(mfy_error_misuse, mfy_ok, c_associated(data))
  end function
end module buffer_test_kernels

program buffer_test
  use buffer_test_kernels
  implicit none
  integer :: backend

  call mfy_device_open(device)
  call mfy_device_get_info(device, backend=backend)
  call mfy_stream_create(device, stream)
  call devices_are_opened_by_name()
  call buffers_are_filled_sliced_and_copied()
  call a_buffer_is_cut_down_in_place()
  call a_copy_of_a_handle_knows_when_it_is_stale()
  call counts_are_integers_of_any_kind()
  call sizes_have_64_bits()
  call blocks_are_copied_by_index()
  call pinned_memory_is_copied_on_other_streams()
  call any_buffer_is_mapped_for_the_host()
  call a_copy_says_which_route_it_took()
  call buffers_go_to_a_file_and_back()
  call transfers_run_in_the_background()
  call scratch_grows_and_is_released()
  call kernels_take_buffers_and_values()
  if (all(backend /= [mfy_backend_host, mfy_backend_sim])) call native_handles_go_out_and_come_back()
  call a_team_of_one_needs_no_engine()
  call finish()

contains

  subroutine devices_are_opened_by_name()
    type(mfy_device) :: other
    character(20) :: name, model
    integer(int64) :: memory_bytes, alignment
    integer :: kind
    logical :: direct_access
    name = "sim:1"
    call mfy_device_open(other, name)
    call mfy_device_open(other, "abacus", stat, errmsg)
    call expect_error(mfy_error_not_found, "abacus", "an unknown device is not opened")
    call mfy_device_get_info(other, name=name, model=model, memory_bytes=memory_bytes, alignment=alignment)
    call expect(name == "sim:1" .and. model(1:9) == "simulated", "a failed call leaves its handle alone")
    call expect(memory_bytes == 2_int64**33 .and. alignment == 256, "the description is read")
    call mfy_device_open_for_rank(2, other, "sim")
    call mfy_device_get_info(other, name=name, kind=kind, direct_access=direct_access)
    call expect(name == "sim:0" .and. kind == mfy_device_simulated .and. .not. direct_access, "ranks take turns")
    call mfy_stream_get_device(stream, other)
    call expect(c_associated(other%c_handle, device%c_handle), "a stream knows its device")
    call mfy_release(other)
    call mfy_release(other)
  end subroutine

  subroutine buffers_are_filled_sliced_and_copied()
    type(mfy_buffer) :: a, b, part
    call mfy_allocate(device, 6_int64, 4_int64, a)
    call mfy_allocate(device, 1_int64, 4_int64, b)
    call mfy_allocate(device, 2_int64, 4_int64, b)
    call mfy_fill(stream, a, [1, 2])
    call mfy_upload(stream, [8, 9], b)
    call mfy_buffer_slice(a, 4_int64, 8_int64, part)
    call mfy_copy(stream, b, part)
    call mfy_release(part)
    call expect(all(words_in(a) == [1, 8, 9, 2, 1, 2]), "a copy reaches a slice")
    call mfy_buffer_slice(a, -4_int64, 8_int64, part, stat, errmsg)
    call expect_error(mfy_error_out_of_range, "outside", "a slice stays inside")
    call mfy_allocate(device, -1_int64, 1_int64, b, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "negative", "a count is not negative")
    call mfy_release(a)
    call mfy_release(b)
  end subroutine

  subroutine a_buffer_is_cut_down_in_place()
    type(mfy_buffer) :: whole, part
    type(mfy_memory_stats) :: held
    call mfy_stream_allocate(stream, 4_int64, 4_int64, whole, unpooled=.true.)
    call mfy_upload(stream, [1, 2, 3, 4], whole)
    call mfy_buffer_slice(whole, 4_int64, 12_int64, part)
    call mfy_buffer_slice(part, 4_int64, 8_int64, whole)
    call mfy_device_get_stats(device, held)
    call expect(held%live > 0, "a slice that replaces its buffer keeps the memory")
    call expect(all(words_in(whole) == [3, 4]), "and has its part of it")
    call mfy_release(whole)
  end subroutine

  subroutine a_copy_of_a_handle_knows_when_it_is_stale()
    type(mfy_buffer) :: b, fields(3), part
    type(mfy_stream) :: own, copy
    type(mfy_event) :: event, events(2)
    type(mfy_mapping) :: mapping, again
    type(c_ptr) :: address
    integer :: i, word
    do i = 1, 3
      call mfy_allocate(device, 1, 4, b)
      call mfy_fill(stream, b, i)
      fields(i) = b
    end do
    call mfy_download(stream, fields(1), word, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_not_found, "filled in again", "a refilled variable's copy is refused")
    call mfy_release(fields(:2))
    call expect(all(words_in(fields(3)) == 3), "releasing a stale copy frees nothing")
    call mfy_map(stream, b, mapping, address)
    again = mapping
    call mfy_unmap(mapping)
    call mfy_unmap(again)
    call mfy_buffer_slice(b, 0, 4, part)
    call mfy_release(fields)
    call mfy_release(b)
    call mfy_write_file(stream, "never written", [part], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_not_found, "stale", "a slice does not outlive its buffer")
    call mfy_stream_create(device, own)
    do i = 1, 2
      call mfy_stream_record(own, event)
      events(i) = event
    end do
    call mfy_event_wait(events(1), stat, errmsg)
    call expect_error(mfy_error_not_found, "the event is stale", "other handles are alike")
    call mfy_event_wait(events(2))
    call mfy_release(events)
    copy = own
    call mfy_release(own)
    call mfy_allocate(device, 1, 4, b)
    call mfy_fill(copy, b, 1, stat, errmsg)
    call expect_error(mfy_error_not_found, "the stream is stale", "a released variable's copy is refused")
    call mfy_release(copy)
    call mfy_release(b)
  end subroutine

  subroutine counts_are_integers_of_any_kind()
    type(mfy_buffer) :: a, b
    type :: face
      integer(int16) :: own
      integer :: other
    end type
    type(face), target :: faces(3)
    integer, pointer :: others(:)
    integer :: table(2, 3)
    logical :: done
    table = reshape([3, 9, 1, 9, 2, 9], [2, 3])
    call mfy_allocate(device, size(table, 2), c_sizeof(table(1, 1)), a, alignment=64_int16)
    call mfy_stream_allocate(stream, 3_int8, 4, b)
    call mfy_upload(stream, [10, 20, 30], a)
    call mfy_copy_blocks(stream, a, b, 4, source_indices=table(1, :))
    call expect(all(words_in(b) == [30, 10, 20]), "a row of default integers is a list of indices")
    call mfy_copy_blocks(stream, a, b, 4, int(table(1, 3:1:-2), int16), table(1, 2:))
    call expect(all(words_in(b) == [20, 30, 20]), "and so is an expression")
    faces = [face(1_int16, 2), face(2_int16, 3), face(3_int16, 1)]
    call mfy_copy_blocks(stream, a, b, 4, faces%other, faces%own)
    call expect(all(words_in(b) == [20, 30, 10]), "and a component")
    others => faces%other
    call mfy_copy_blocks(stream, a, b, 4, destination_indices=others)
    call expect(all(words_in(b) == [30, 10, 20]), "and a pointer to one")
    call mfy_copy_blocks(stream, a, b, 4, [1.0], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not an integer", "a real is no index")
    call mfy_fill(stream, a, 0.0_real64)
    call expect(all(words_in(a) == 0), "a zero of any size fills any buffer")
    call mfy_stream_sync_for(stream, 10**9, done)
    call mfy_allocate(device, 1e3, 4, b, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not an integer", "a real is no count")
    call mfy_release(a)
    call mfy_release(b)
  end subroutine

  subroutine sizes_have_64_bits()
    integer(int8), allocatable, target :: large(:)
    type(mfy_device) :: host
    type(mfy_buffer) :: buffer
    integer(int64) :: limits(3)
    call mfy_device_set_limits(device, device_bytes=0_int64)
    call mfy_allocate(device, 1_int64, 1_int64, buffer, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_over_budget, "", "a limit of zero holds")
    call mfy_device_get_limits(device, device_bytes=limits(1), pinned_bytes=limits(2), staging_bytes=limits(3))
    call expect(all(limits == [0_int64, mfy_unlimited, 2_int64**26]), "limits are read back")
    call mfy_device_set_limits(device, device_bytes=mfy_unlimited)
    call mfy_allocate(device, 2_int64**40, 8_int64, buffer, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_out_of_memory, "8796093022208", "a count has 64 bits")
    call mfy_device_trim(device)
    ! The host shares the array, so none of its pages is ever touched.
    allocate (large(2_int64**32 + 5))
    call mfy_device_open(host, "host")
    call mfy_map_array(host, large)
    call mfy_find_array(host, large(3:), buffer)
    call expect(mfy_buffer_size(buffer) == 2_int64**32 + 3, "an array's size has 64 bits")
    call mfy_unmap_array(host, large)
    call mfy_release(host)
  end subroutine

  subroutine blocks_are_copied_by_index()
    type(mfy_buffer) :: a, b
    call mfy_allocate(device, 4_int64, 4_int64, a)
    call mfy_allocate(device, 4_int64, 4_int64, b)
    call mfy_upload(stream, [10, 20, 30, 40], a)
    call mfy_fill(stream, b, 0)
    call mfy_copy_blocks(stream, a, b, 4_int64, source_indices=[4_int64, 1_int64])
    call mfy_copy_blocks(stream, a, b, 4_int64, [2_int64], [4_int64])
    call expect(all(words_in(b) == [40, 10, 0, 20]), "indices count from 1")
    call mfy_copy_blocks(stream, a, b, 4_int64, destination_indices=[0_int64], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_out_of_range, "from 1", "index 0 is refused")
    call mfy_copy_blocks(stream, a, b, 4_int64, [1_int64], [1_int64, 2_int64], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "length", "the lists have one length")
    call mfy_release(a)
    call mfy_release(b)
  end subroutine

  subroutine pinned_memory_is_copied_on_other_streams()
    integer(int32), target :: array(1000)
    integer(int32), pointer :: view(:)
    type(mfy_buffer) :: buffers(3)
    type(mfy_stream) :: other
    type(mfy_event) :: events(2)
    type(c_ptr) :: address
    integer(int64) :: nanoseconds
    logical :: ready, done
    array = 7
    call mfy_stream_create(device, other)
    call mfy_pin(device, array, buffers(1))
    call mfy_allocate(device, 1000_int64, 4_int64, buffers(2))
    call mfy_allocate(device, 1000_int64, 4_int64, buffers(3), memory=mfy_memory_pinned)
    call mfy_copy(other, buffers(1), buffers(2))
    call mfy_stream_record(other, events(1), timed=.true.)
    call mfy_stream_wait(stream, events(1))
    call mfy_copy(stream, buffers(2), buffers(3))
    call mfy_stream_record(stream, events(2), timed=.true.)
    call mfy_stream_flush(stream)
    nanoseconds = -huge(nanoseconds)
    call mfy_event_elapsed(events(1), events(2), nanoseconds)
    call mfy_event_ready(events(2), ready)
    call mfy_buffer_data(buffers(3), address)
    call c_f_pointer(address, view, [1000])
    call expect(all(view == 7) .and. ready .and. nanoseconds > -huge(nanoseconds), "an event orders two streams")
    call mfy_event_wait_for(events(2), 0_int64, ready)
    call mfy_stream_sync_for(other, 60*10_int64**9, done)
    call expect(ready .and. done, "a wait with a timeout sees finished work")
    call mfy_release(buffers)
    call mfy_release(events)
    call mfy_release(other)
  end subroutine

  subroutine any_buffer_is_mapped_for_the_host()
    type(mfy_buffer) :: buffer
    type(mfy_mapping) :: mapping
    type(c_ptr) :: address
    integer(int32), pointer :: view(:)
    call mfy_allocate(device, 3_int64, 4_int64, buffer)
    call mfy_fill(stream, buffer, 4)
    call mfy_map(stream, buffer, mapping, address)
    call c_f_pointer(address, view, [3])
    view(2) = view(1) + 1
    call mfy_map(stream, buffer, mapping, address, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_misuse, "mfy_unmap", "an open mapping is not lost")
    call mfy_unmap(mapping)
    call mfy_unmap(mapping)
    call mfy_map(stream, buffer, mapping, address, mode=mfy_map_read)
    call expect(all(words_in(buffer) == [4, 5, 4]), "the device has the write, and a read mapping lets others read")
    call mfy_unmap(mapping)
    call mfy_release(buffer)
  end subroutine

  subroutine a_copy_says_which_route_it_took()
    type(mfy_buffer) :: buffer
    type(mfy_transfer) :: moved
    type(mfy_route_stats) :: before(0:mfy_route_packed), after(0:mfy_route_packed)
    call expect(mfy_transfer_reason(moved) == "" .and. mfy_route_name(mfy_route_staged)//"." == "staged.", "names fit")
    call mfy_allocate(device, 3_int64, 4_int64, buffer)
    call mfy_device_get_stats(device, routes=before)
    call mfy_upload(stream, [1, 2, 3], buffer, transfer=moved)
    call mfy_device_get_stats(device, routes=after)
    call expect(moved%bytes == 12 .and. mfy_transfer_reason(moved) /= "", "a copy has a size and a reason")
    call expect(after(moved%route)%bytes - before(moved%route)%bytes == 12, "it is counted under its route")
    call mfy_release(buffer)
  end subroutine

  subroutine transfers_run_in_the_background()
    interface
      integer(c_int) function getpid() bind(c)
        import
      end function
    end interface
    integer, parameter :: n = 300000
    integer(int32), allocatable, asynchronous :: field(:), back(:)
    type(mfy_buffer) :: u, v
    type(mfy_request) :: requests(2)
    type(mfy_transfer) :: moved
    integer(int64) :: done, total
    logical :: ready
    character(40) :: path
    integer :: i, unit
    write (path, '(a, i0)') "background.", getpid()
    allocate (field(n), back(n))
    do i = 1, n
      field(i) = i
    end do
    call mfy_allocate(device, int(n, int64), 4_int64, u)
    call mfy_allocate(device, int(n, int64), 4_int64, v)
    call mfy_start_upload(stream, field, u, requests(1))
    call mfy_request_wait_all(requests)  ! of which one is unused
    call mfy_stream_wait_request(stream, requests(1))
    call mfy_start_copy(stream, u, v, requests(2))
    call mfy_request_wait_all(requests)
    call mfy_request_get_progress(requests(1), done, total)
    call expect(done == 4*n .and. total == done, "a request tells its progress")
    call mfy_start_write_file(stream, path, [v], requests(1))
    call mfy_request_wait(requests(1), moved)
    call mfy_fill(stream, u, 0_int32)
    call mfy_start_read_file(stream, path, [u], requests(1))
    call mfy_request_wait_for(requests(1), huge(0_int64), ready)
    call mfy_request_cancel(requests(1))
    call mfy_start_download(stream, u, back, requests(2))
    call mfy_request_wait_all(requests)
    call expect(ready .and. moved%bytes == 4*n .and. all(back == field), "bytes go round in the background")
    call mfy_start_upload(stream, field(::2), u, requests(1), stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "contiguous", "a section with gaps is not copied to a temporary")
    open (newunit=unit, file=path)
    close (unit, status="delete")
    do i = 1, 2
      call mfy_release(requests(i))
    end do
    call mfy_release(u)
    call mfy_release(v)
  end subroutine

  subroutine buffers_go_to_a_file_and_back()
    interface
      integer(c_int) function getpid() bind(c)
        import
      end function
    end interface
    type(mfy_buffer) :: u, p
    character(40) :: path
    integer :: unit, words(5)
    write (path, '(a, i0)') "restart.", getpid()
    call mfy_allocate(device, 2_int64, 4_int64, u)
    call mfy_allocate(device, 3_int64, 4_int64, p)
    call mfy_upload(stream, [1, 2], u)
    call mfy_upload(stream, [3, 4, 5], p)
    call mfy_write_file(stream, path, [u, p])
    call mfy_read_file(stream, path, [p, u])
    call expect(all([words_in(p), words_in(u)] == [1, 2, 3, 4, 5]), "buffers are read one after another")
    call mfy_read_file(stream, path, [u, p], offsets=[4_int64, 8_int64], direct_io=.true.)
    call expect(all([words_in(u), words_in(p)] == [2, 3, 3, 4, 5]), "or from their offsets")
    call mfy_read_file(stream, path, [u, p], offsets=[4_int64], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "one offset", "each buffer has an offset")
    call mfy_read_file(stream, path, [u], offsets=[16_int64], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_out_of_range, trim(path), "a range stays inside the file")
    open (newunit=unit, file=path, access="stream", status="old")
    read (unit) words
    close (unit, status="delete")
    call expect(all(words == [1, 2, 3, 4, 5]), "Fortran's own stream access reads the file")
    call mfy_release(u)
    call mfy_release(p)
  end subroutine

  subroutine scratch_grows_and_is_released()
    type(mfy_scratch), save :: paired, lone = mfy_scratch(mfy_scratch_device_only)
    type(mfy_buffer) :: side
    integer(int64) :: capacity
    call mfy_scratch_reserve(paired, device, 100_int64)
    call mfy_scratch_reserve(lone, device, 100_int64)
    call mfy_scratch_host_buffer(paired, side)
    call mfy_scratch_device_buffer(lone, side)
    call expect(mfy_buffer_size(side) == 100, "a side has the capacity")
    call mfy_scratch_host_buffer(lone, side, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "no host side", "a device-only scratch has no host side")
    call mfy_release(side)
    call mfy_scratch_release(lone)
    call mfy_device_release_scratch(device)
    call mfy_scratch_capacity(paired, capacity)
    call expect(capacity == 0, "a released scratch is empty")
  end subroutine

  subroutine kernels_take_buffers_and_values()
    type(mfy_parameter), parameter :: word = mfy_parameter(mfy_argument_value, 4)
    type(mfy_kernel) :: kernel
    type(mfy_buffer) :: a, b
    type(mfy_argument) :: arguments(4)
    integer :: amount, too_large(33)
    real, target :: reals(3)
    call mfy_kernel_create(kernel, "add_amount", opencl, "-w", ptx, add_amount_on_host, &
                           [word, mfy_parameter(mfy_argument_const_buffer), mfy_parameter(mfy_argument_buffer), word], &
                           hip=hip, hip_options="-w")
    call mfy_kernel_build(kernel, device)
    call mfy_allocate(device, 3_int64, 4_int64, a)
    call mfy_allocate(device, 3_int64, 4_int64, b)
    call mfy_upload(stream, [1, 2, 3], a)
    amount = 10
    arguments = [mfy_value_argument(3), mfy_const_buffer_argument(a), mfy_buffer_argument(b), &
                 mfy_value_argument(amount)]
    amount = 20
    call mfy_launch(stream, kernel, [3], arguments)
    call expect(all(words_in(b) == [11, 12, 13]), "a kernel gets the values that its arguments were made of")
    call mfy_launch(stream, kernel, [-3_int64], arguments, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "negative", "a grid is not negative")
    call mfy_launch(stream, kernel, spread(1_int64, 1, 4), arguments, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not 4", "a grid has three axes at most")
    too_large = 0
    call mfy_launch(stream, kernel, [3_int64], [arguments(1:3), mfy_value_argument(too_large)], &
                    stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "128 bytes", "a value has a greatest size")
    call mfy_launch(stream, kernel, [3_int64], [arguments(1:3), mfy_local_argument(4_int64)], stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "add_amount", "local memory is no value")
    if (backend == mfy_backend_opencl) then  ! only there does the kernel say what its pointers point to
      reals = 0
      call mfy_map_array(device, reals)
      call mfy_find_array(device, reals, a)
      arguments(2) = mfy_const_buffer_argument(a)
      call mfy_launch(stream, kernel, [3], arguments, stat=stat, errmsg=errmsg)
      call expect_error(mfy_error_invalid_argument, "float", "an array of reals is not taken for integers")
      call mfy_unmap_array(device, reals)
    end if
    call mfy_release(kernel)
    call mfy_release(a)
    call mfy_release(b)
  end subroutine

  subroutine native_handles_go_out_and_come_back()
    type(c_ptr) :: context, native_device, queue, handle, native_event
    type(mfy_device) :: in_context
    type(mfy_stream) :: own, adopted
    type(mfy_buffer) :: a, again
    type(mfy_event) :: event
    integer(int64) :: offset
    call mfy_stream_native(stream, mfy_backend_sim, queue, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "back end", "another back end's handle is refused")
    call mfy_stream_create(device, own)
    call mfy_allocate(device, 2_int64, 4_int64, a)
    call mfy_device_native(device, backend, context, native_device)
    call mfy_stream_native(own, backend, queue)
    call mfy_stream_native_buffer(own, a, handle, offset, read_only=.false.)
    call mfy_stream_adopt(device, backend, queue, adopted)
    call mfy_buffer_adopt(device, backend, handle, 8_int64, again)
    call mfy_fill(adopted, again, 6)
    call mfy_stream_record(adopted, event)
    call mfy_event_native(event, backend, native_event)
    call mfy_stream_wait_native(stream, backend, native_event)
    call expect(all(words_in(a) == 6) .and. offset == 0, "the handles are the queue and the memory")
    call expect(c_associated(context) .neqv. backend == mfy_backend_hip, "there is a context, but on HIP")
    call expect(c_associated(native_event), "there is an event")
    call mfy_release(event)
    call mfy_release(again)
    call mfy_stream_detach(adopted)
    call mfy_stream_sync(adopted, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_misuse, "detached", "a detached stream is refused")
    if (backend == mfy_backend_opencl) then
      call mfy_device_adopt(backend, context, native_device, in_context)
      call mfy_device_native(in_context, backend, handle, native_device)
      call expect(c_associated(handle, context), "a device is opened in a context")
      call mfy_release(in_context)
    end if
    call mfy_release(adopted)
    call mfy_release(a)
    call mfy_release(own)
  end subroutine

  subroutine a_team_of_one_needs_no_engine()
    type(mfy_team) :: team
    type(mfy_buffer) :: symmetric, part
    type(mfy_device) :: unopened
    integer :: ranks
    call mfy_team_create(team, unopened, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "not open", "a team needs an open device, or none")
    call mfy_team_create(team, device)
    call mfy_team_get_info(team, size=ranks)
    call mfy_symmetric_allocate(team, 2_int64, 4_int64, symmetric)
    call mfy_fill(stream, symmetric, 5)
    call mfy_all_reduce(team, stream, symmetric, mfy_int32, mfy_reduction_sum)
    call expect(all(words_in(symmetric) == 5) .and. ranks == 1, "one rank sums to itself")
    call mfy_buffer_slice(symmetric, 0_int64, 8_int64, part)
    call mfy_symmetric_free(team, part, stat, errmsg)
    call expect_error(mfy_error_busy, "1 handle", "a slice is not freed")
    call mfy_symmetric_free(team, symmetric)
    call expect(mfy_buffer_size(symmetric) == 0, "freeing clears the buffer")
    call mfy_release(symmetric)
    call mfy_team_close(team)
    call mfy_release(team)
  end subroutine
end program buffer_test
