!> Mapped arrays, on the default device.
program array_test
  use checks
  implicit none

  type, bind(c) :: point
    integer(c_int) :: x, y
  end type

  call mfy_device_open(device)
  call mfy_stream_create(device, stream)
  call updates_go_both_ways(mfy_sharing_prefer)
  call updates_go_both_ways(mfy_sharing_never)
  call every_kind_and_rank_is_mapped()
  call sections_are_found_and_updated_alone()
  call sections_with_gaps_are_refused()
  call sections_with_gaps_are_packed(mfy_sharing_prefer)
  call sections_with_gaps_are_packed(mfy_sharing_never)
  call sections_with_gaps_are_updated_and_filled(mfy_sharing_prefer)
  call sections_with_gaps_are_updated_and_filled(mfy_sharing_never)
  call another_kind_is_refused()
  call an_array_at_the_address_of_a_forgotten_one_has_its_own_values()
  call unmapped_arrays_and_other_sizes_are_refused()
  call a_buffer_does_not_outlive_its_mapping()
  call an_array_in_use_stays_mapped()
  call the_checker_names_an_array_by_its_label()
  call stat_and_errmsg_behave_as_in_allocate()
  call finish()

contains

  subroutine updates_go_both_ways(sharing)
    integer, intent(in) :: sharing
    integer(int32), allocatable, target :: a(:, :)
    type(mfy_buffer) :: a_d
    type(mfy_event) :: fetched
    type(mfy_transfer) :: moved
    logical :: zero_copy
    allocate (a(0:299, 7), source=1)
    call mfy_map_array(device, a, sharing=sharing)
    call mfy_find_array(device, a, a_d)
    call expect(all(words_in(a_d) == 1) .and. mfy_buffer_size(a_d) == 8400, "a mapping starts with the contents")
    a = 2
    call mfy_update_device(stream, a, transfer=moved)
    call mfy_buffer_get_info(a_d, zero_copy=zero_copy)
    call expect(all(words_in(a_d) == 2), "the device gets an update")
    call expect(zero_copy .eqv. moved%route == mfy_route_none, "an update moves bytes only to a twin")
    call expect(.not. (zero_copy .and. sharing == mfy_sharing_never), "a twin says that it is one")
    call mfy_fill(stream, a_d, 3_int32)
    if (.not. zero_copy) then
      call mfy_map_array(device, a, sharing=sharing, stat=stat, errmsg=errmsg)
      call expect_error(mfy_error_import_refused, "not been fetched", "mapping again does not overwrite results")
    end if
    call mfy_map_array(device, a, sharing=sharing, skip_upload=.true._c_bool)
    call mfy_update_host(stream, a)
    call expect(all(a == 3), "the host gets an update, which mapping again has not overwritten")
    a = 6
    call mfy_map_array(device, a, sharing=sharing)
    call expect(all(words_in(a_d) == 6), "mapping again gives the present contents")
    a = 4
    call mfy_publish(stream, a)
    call expect(all(words_in(a_d) == 4), "a queued update reaches the device")
    call mfy_fill(stream, a_d, 5_int32)
    call mfy_fetch(stream, a)
    call mfy_stream_record(stream, fetched)
    call mfy_event_wait(fetched)
    call expect(all(a == 5), "a queued update reaches the host")
    call mfy_release(fetched)
    call mfy_unmap_array(device, a)
    call expect(.not. logical(mfy_is_mapped(device, a)), "one unmap undoes any number of maps")
    call mfy_unmap_array(device, a, stat)
    call expect(stat == 0, "a repeated unmap is harmless")
  end subroutine

  subroutine every_kind_and_rank_is_mapped()
    integer(int8), target :: bytes(3)
    integer(int16), target :: shorts(2, 3)
    integer(int64), target :: scalar
    real(real32), target :: seven(2, 1, 2, 1, 2, 1, 2)
    real(real64), target :: fifteen(1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 3)
    complex(real32), target :: small(5)
    complex(real64), target :: large(5, 2, 2)
    logical, target :: flags(9)
    type(point), target :: points(4)
    real(real64), target :: nothing(0)
    call round_trip(bytes, 3)
    call round_trip(shorts, 12)
    call round_trip(scalar, 8)
    call round_trip(seven, 64)
    call round_trip(fifteen, 48)
    call round_trip(small, 40)
    call round_trip(large, 320)
    call round_trip(flags, 9*storage_size(flags)/8)
    call round_trip(points, 32)
    call round_trip(nothing, 0)
    call expect(all(bytes == 1) .and. all(shorts == 257) .and. all(points%y == 16843009), "every byte is fetched")
  end subroutine

  subroutine round_trip(array, bytes)
    type(*), intent(inout), target :: array(..)
    integer, intent(in) :: bytes
    type(mfy_buffer) :: buffer
    call mfy_map_array(device, array, sharing=mfy_sharing_never, skip_upload=.true._c_bool)
    call mfy_find_array(device, array, buffer)
    call expect(mfy_buffer_size(buffer) == bytes, "the buffer has the array's size")
    call mfy_fill(stream, buffer, 1_int8)
    call mfy_update_host(stream, array)
    call mfy_unmap_array(device, array)
  end subroutine

  subroutine sections_are_found_and_updated_alone()
    integer(int32), target :: a(4, 5)
    type(mfy_buffer) :: whole, part
    integer :: i
    a = reshape([(i, i=1, 20)], shape(a))
    call mfy_map_array(device, a, sharing=mfy_sharing_never)
    call mfy_find_array(device, a, whole)
    call mfy_find_array(device, a(:, 2:3), part)
    call expect(all(words_in(part) == [(i, i=5, 12)]), "columns are found")
    call mfy_find_array(device, a(2:3, 4:4), part)
    call expect(all(words_in(part) == [14, 15]), "a part of a column is found")
    call mfy_find_array(device, a(4, 5), part)
    call expect(all(words_in(part) == [20]), "an element is found")
    a = 0
    call mfy_update_device(stream, a(:, 5))
    call expect(all(words_in(whole) == [(merge(i, 0, i <= 16), i=1, 20)]), "only the section is published")
    call mfy_update_host(stream, a(:, 1))
    call expect(sum(a) == 10, "only the section is fetched")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine sections_with_gaps_are_refused()
    integer(int32), target :: a(4, 5)
    type(point), target :: points(4)
    complex(real64), target :: z(3)
    type(mfy_buffer) :: buffer
    a = 0
    call mfy_map_array(device, a(1, :), stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "16 bytes apart, not 4", "a row is not mapped")
    call mfy_map_array(device, points%x, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not contiguous", "a component is not mapped")
    call mfy_pin(device, z%re, buffer, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "not contiguous", "real parts are not pinned")
    call mfy_map_array(device, a)
    call mfy_find_array(device, a(4:1:-1, 1), buffer, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "not contiguous", "a reversed column is not found")
    call mfy_find_array(device, a(1:2, :), buffer, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "dimension 2", "a block is no buffer")
    call mfy_find_array(device, a(:, 1), buffer)
    call mfy_download(stream, buffer, points%y, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not contiguous", "a component is no destination")
    call update_assumed_size(a)
    call expect_error(mfy_error_invalid_argument, "assumed size", "an array of unknown size is refused")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine update_assumed_size(a)
    integer(int32), intent(inout) :: a(4, *)
    call mfy_update_device(stream, a, stat=stat, errmsg=errmsg)
  end subroutine

  subroutine sections_with_gaps_are_packed(sharing)
    integer, intent(in) :: sharing
    integer(int32), target :: a(4, 3, 2), start(4, 3, 2)
    type(point), target :: points(6)
    type(mfy_buffer) :: face
    type(mfy_transfer) :: moved
    integer :: i
    start = reshape([(i, i=1, 24)], shape(a))
    a = start
    points = point(1, 2)
    call mfy_map_array(device, a, sharing=sharing)
    call mfy_map_array(device, points, sharing=sharing)
    call mfy_allocate(device, 6_int64, 4_int64, face)
    call mfy_pack_section(stream, a(2, :, :), face, transfer=moved)
    call expect(all(words_in(face) == [start(2, :, :)]) .and. moved%bytes == 24, "a face is packed in element order")
    call mfy_pack_section(stream, a(4:1:-2, 3:1:-1, 2), face)
    call expect(all(words_in(face) == [start(4:1:-2, 3:1:-1, 2)]), "and so is a reversed section")
    call mfy_upload(stream, [(-i, i=1, 6)], face)
    call mfy_unpack_section(stream, face, a(4, :, :))
    call mfy_unpack_section(stream, face, points%y)
    call mfy_update_host(stream, a)
    call mfy_update_host(stream, points)
    start(4, :, :) = reshape([(-i, i=1, 6)], [3, 2])
    call expect(all(a == start), "a face is unpacked, and its gaps are kept")
    call expect(all(points%x == 1) .and. all(points%y == [(-i, i=1, 6)]), "and so is a component")
    call mfy_pack_section(stream, a(1, :, 1), face, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "has 12 bytes, and the buffer 24", "a section fits its buffer")
    call mfy_pack_section(stream, start(1, :, :), face, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_not_found, "mfy_map_array", "an unmapped array is not packed")
    call mfy_release(face)
    call mfy_pack_section(stream, a(1, 3:2, :), face, transfer=moved)
    call expect(moved%route == mfy_route_none, "an empty section moves nothing")
    call mfy_unmap_array(device, a)
    call mfy_unmap_array(device, points)
  end subroutine

  subroutine sections_with_gaps_are_updated_and_filled(sharing)
    integer, intent(in) :: sharing
    integer(int32), target :: a(4, 3, 2), on_device(4, 3, 2)
    type(point), target :: points(3)
    type(mfy_buffer) :: whole
    integer :: i
    a = 1
    points = point(1, 2)
    on_device = a
    call mfy_map_array(device, a, sharing=sharing)
    call mfy_map_array(device, points, sharing=sharing)
    call mfy_find_array(device, a, whole)
    a(4:1:-3, 2, :) = reshape([(i, i=2, 5)], [2, 2])
    on_device(:, 2, :) = a(:, 2, :)
    if (sharing == mfy_sharing_never) a(2, 2, 1) = 9
    call mfy_update_device(stream, a(4:1:-3, 2, :))
    call mfy_fill(stream, a(2, :, :), 7)
    call mfy_fill(stream, a(3, 1:3:2, 1), 0_int64)
    call mfy_fill(stream, a(:, 3, 2), 8)
    on_device(2, :, :) = 7
    on_device(3, 1:3:2, 1) = 0
    on_device(:, 3, 2) = 8
    call expect(all(words_in(whole) == [on_device]), "the device's gaps are kept")
    call mfy_update_host(stream, a(2, :, :))
    call expect(all(a(2, :, :) == on_device(2, :, :)), "a face is fetched")
    if (sharing == mfy_sharing_never) call expect(all(a(3, :, :) == 1), "the host's gaps are kept")
    call mfy_fill(stream, points(::2), point(5, 6))
    call mfy_fill(stream, points%y, 4)
    call mfy_update_host(stream, points)
    call expect(all(points%x == [5, 1, 5]) .and. all(points%y == 4), "records and their components are filled")
    call mfy_fill(stream, a(1, :, :), [1, 2], stat, errmsg)
    call expect_error(mfy_error_size_mismatch, "one of its own elements", "a pattern does not jump gaps")
    call mfy_fill(stream, on_device(1, :, :), 1, stat, errmsg)
    call expect_error(mfy_error_not_found, "mfy_map_array", "an unmapped section is not filled")
    call mfy_unmap_array(device, a)
    call mfy_unmap_array(device, points)
  end subroutine

  subroutine another_kind_is_refused()
    real(real64), target :: u(4)
    integer(int64), target :: counts(4)
    complex(real64), target :: z(2)
    type(mfy_buffer) :: u_d, counts_d, part, sized
    type(mfy_team) :: team
    type(mfy_request) :: request
    u = 3
    counts = 3
    z = 3
    call mfy_team_create(team, device)
    call mfy_map_array(device, u)
    call mfy_map_array(device, counts)
    call mfy_map_array(device, z)
    call mfy_find_array(device, u, u_d)
    call mfy_find_array(device, counts, counts_d)
    call mfy_buffer_slice(u_d, 8, 16, part)
    call mfy_allocate(device, 4, 8, sized)
    call mfy_fill(stream, u_d, 1.0, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "real(8), and are given or taken as real(4)", "a default real")
    call mfy_fill(stream, part, 1_int64, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "integer(8)", "an integer of the same size, in a slice")
    call mfy_fill(stream, u(::2), 1.0, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "real(4)", "a default real in a section")
    call mfy_fill(stream, z, 1.0_real64, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "complex(8)", "a real for both parts of a complex number")
    call mfy_fill(stream, u, (1.0_real64, 2.0_real64), stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "complex(8)", "a complex number for two reals")
    call mfy_fill(stream, u, .true., stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "a type of 4 bytes", "a logical")
    call mfy_fill(stream, sized, 1.0, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "of 8 bytes", "a default real in an allocated buffer")
    call mfy_upload(stream, counts, u_d, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "integer(8)", "an upload of integers")
    call mfy_copy(stream, counts_d, u_d, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "integer(8)", "a copy of integers")
    call mfy_all_reduce(team, stream, u_d, mfy_float32, mfy_reduction_sum, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "real(4)", "a reduction of another kind")
    call mfy_all_reduce(team, stream, sized, mfy_int32, mfy_reduction_sum, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "of 8 bytes", "a reduction of another size")
    call mfy_start_all_reduce(team, stream, u, mfy_int64, mfy_reduction_sum, request, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "integer(8)", "a reduction of another type, in the background")
    call mfy_request_wait(request, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_out_of_range, "", "its request fails too")
    call mfy_all_reduce(team, stream, z, mfy_float64, mfy_reduction_sum)
    call mfy_all_reduce(team, stream, z(2:1:-1), mfy_float64, mfy_reduction_sum)
    call mfy_fill(stream, part, 0)
    call mfy_update_host(stream, u)
    call expect(all(nint(u) == [3, 0, 0, 3]), "nothing was written, and zero is of every kind")
    call mfy_release(request)
    call mfy_release(sized)
    call mfy_release(team)
    call mfy_unmap_array(device, u)
    call mfy_unmap_array(device, counts)
    call mfy_unmap_array(device, z)
  end subroutine

  !> As when a local allocatable is freed by its scope, and the next call's takes its place.
  subroutine an_array_at_the_address_of_a_forgotten_one_has_its_own_values()
    integer(int32), target :: work(100)
    type(mfy_buffer) :: work_d
    integer :: step
    do step = 1, 3
      work = step
      call mfy_map_array(device, work)
      call mfy_find_array(device, work, work_d)
      call expect(all(words_in(work_d) == step), "the device has the new array's values")
    end do
    call mfy_unmap_array(device, work)
  end subroutine

  subroutine unmapped_arrays_and_other_sizes_are_refused()
    integer(int32), target :: a(100), short(10)
    type(mfy_buffer) :: buffer
    type(mfy_device) :: other
    a = 1
    call mfy_find_array(device, a, buffer, stat, errmsg)
    call expect_error(mfy_error_not_found, "not mapped", "an unmapped array is not found")
    call mfy_fetch(stream, a, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_not_found, "mfy_map_array", "an unmapped array is not updated")
    call mfy_map_array(device, a(1:50))
    call mfy_update_device(stream, a, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "400 bytes", "an update does not reach beyond the mapping")
    call mfy_map_array(device, a, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "200 bytes", "a mapping does not grow")
    call mfy_unmap_array(device, a(1:10), stat, errmsg)
    call expect_error(mfy_error_size_mismatch, "40 bytes", "a part is not unmapped")
    call mfy_find_array(device, a(1:50), buffer)
    call mfy_download(stream, buffer, short, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "200 bytes", "a download fits its array")
    call mfy_device_open(other, "sim:1")
    call expect(.not. logical(mfy_is_mapped(other, a(1:50))), "a mapping belongs to one device")
    call mfy_release(other)
    call mfy_map_array(other, short, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_invalid_argument, "not open", "a released device is refused")
    call mfy_unmap_array(device, a(1:50))
  end subroutine

  subroutine a_buffer_does_not_outlive_its_mapping()
    integer(int32), target :: a(8)
    type(mfy_buffer) :: whole, part, copy
    a = 1
    call mfy_map_array(device, a)
    call mfy_find_array(device, a, whole)
    call mfy_buffer_slice(whole, 4_int64, 8_int64, part)
    copy = whole
    call mfy_release(copy)
    call expect(all(words_in(whole) == 1), "releasing its buffer leaves an array mapped")
    call mfy_unmap_array(device, a)
    call mfy_map_array(device, a)
    call mfy_fill(stream, whole, 0, stat, errmsg)
    call expect_error(mfy_error_not_found, "unmapped", "the buffer of an earlier mapping is refused")
    call mfy_fill(stream, part, 0, stat, errmsg)
    call expect_error(mfy_error_not_found, "unmapped", "and so is its slice")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine an_array_in_use_stays_mapped()
    integer(int32), target :: a(8)
    type(mfy_buffer) :: first, last
    type(mfy_team) :: team
    type(mfy_request) :: request
    a = [1, 1, 1, 1, 2, 2, 2, 2]
    call mfy_team_create(team, device)
    call mfy_map_array(device, a)
    call mfy_find_array(device, a(:4), first)
    call mfy_find_array(device, a(5:), last)
    call mfy_start_receive(team, stream, last, 0, request)
    call mfy_unmap_array(device, a, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_busy, "requests", "an array that a message may still write is not unmapped")
    call mfy_send(team, stream, first, 0)
    call mfy_request_wait(request)
    call mfy_update_host(stream, a)
    call expect(all(a == 1), "its buffers go on working")
    call mfy_unmap_array(device, a)
    call mfy_release(request)
    call mfy_release(team)
  end subroutine

  subroutine the_checker_names_an_array_by_its_label()
    real(real64), target :: pressure(8)
    type(mfy_device) :: sim
    type(mfy_stream) :: streams(2)
    type(mfy_buffer) :: p_d
    character(12) :: label
    pressure = 0
    call mfy_device_open(sim, "sim:1")
    call mfy_stream_create(sim, streams(1))
    call mfy_stream_create(sim, streams(2))
    call mfy_map_array(sim, pressure)
    call mfy_find_array(sim, pressure, p_d)
    call mfy_buffer_set_label(p_d, "pressure")
    call mfy_buffer_get_label(p_d, label)
    call mfy_buffer_get_label(p_d, label(10:11))
    call expect(label == "pressure pr", "a label is padded or cut to fit")
    call mfy_fill(streams(1), p_d, 1.0_real64)
    call mfy_fill(streams(2), p_d, 2.0_real64, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_misuse, "'pressure'", "a race is reported with the label")
    call mfy_unmap_array(sim, pressure)
    call mfy_release(streams)
    call mfy_release(sim)
  end subroutine

  subroutine stat_and_errmsg_behave_as_in_allocate()
    integer(int32), target :: a(8)
    character(9) :: cut(2)
    character(8) :: command
    cut = "untouched"
    stat = -1
    call mfy_unmap_array(device, a, stat, cut(1))
    call expect(stat == 0 .and. cut(1) == "untouched", "success zeroes stat and leaves errmsg alone")
    call mfy_update_host(stream, a, stat=stat, errmsg=cut(1))
    call expect(stat > 0 .and. cut(1) == "the array" .and. cut(2) == "untouched", "a message is cut to fit")
    call mfy_update_host(stream, a, stat=stat)
    call expect(stat == mfy_error_not_found, "stat works without errmsg")
    call get_command_argument(1, command)
    if (command == "no-stat") call mfy_update_host(stream, a, errmsg=errmsg)
    if (command == "no-stat") print '(a)', "the program went on"
  end subroutine
end program array_test
