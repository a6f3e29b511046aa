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
  call unmapped_arrays_and_other_sizes_are_refused()
  call a_buffer_does_not_outlive_its_mapping()
  call stat_and_errmsg_behave_as_in_allocate()
  call finish()

contains

  subroutine updates_go_both_ways(sharing)
    integer, intent(in) :: sharing
    integer(int32), allocatable, target :: a(:, :)
    type(mfy_buffer) :: a_d
    type(mfy_event) :: fetched
    allocate (a(0:299, 7), source=1)
    call mfy_map_array(device, a, sharing=sharing)
    call mfy_find_array(device, a, a_d)
    call expect(all(words_in(a_d) == 1) .and. mfy_buffer_size(a_d) == 8400, "a mapping starts with the contents")
    a = 2
    call mfy_update_device(stream, a)
    call expect(all(words_in(a_d) == 2), "the device gets an update")
    call mfy_fill(stream, a_d, 3_int32)
    call mfy_map_array(device, a, sharing=sharing)
    call mfy_update_host(stream, a)
    call expect(all(a == 3), "the host gets an update, which mapping again has not overwritten")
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
    call mfy_update_host(stream, a(1:2, :), stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "dimension 2", "a block is not updated")
    call mfy_find_array(device, a(:, 1), buffer)
    call mfy_download(stream, buffer, points%y, stat, errmsg)
    call expect_error(mfy_error_invalid_argument, "not contiguous", "a component is no destination")
    call update_assumed_size(a)
    call expect_error(mfy_error_invalid_argument, "assumed size", "an array of unknown size is refused")
    call mfy_unmap_array(device, a)
  end subroutine

  subroutine update_assumed_size(a)
    integer(int32), intent(inout) :: a(4, *)
    call mfy_update_device(stream, a, stat, errmsg)
  end subroutine

  subroutine unmapped_arrays_and_other_sizes_are_refused()
    integer(int32), target :: a(100), short(10)
    type(mfy_buffer) :: buffer
    type(mfy_device) :: other
    a = 1
    call mfy_find_array(device, a, buffer, stat, errmsg)
    call expect_error(mfy_error_not_found, "not mapped", "an unmapped array is not found")
    call mfy_fetch(stream, a, stat, errmsg)
    call expect_error(mfy_error_not_found, "mfy_map_array", "an unmapped array is not updated")
    call mfy_map_array(device, a(1:50))
    call mfy_update_device(stream, a, stat, errmsg)
    call expect_error(mfy_error_size_mismatch, "400 bytes", "an update does not reach beyond the mapping")
    call mfy_map_array(device, a, stat=stat, errmsg=errmsg)
    call expect_error(mfy_error_size_mismatch, "200 bytes", "a mapping does not grow")
    call mfy_unmap_array(device, a(1:10), stat, errmsg)
    call expect_error(mfy_error_size_mismatch, "40 bytes", "a part is not unmapped")
    call mfy_find_array(device, a(1:50), buffer)
    call mfy_download(stream, buffer, short, stat, errmsg)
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

  subroutine stat_and_errmsg_behave_as_in_allocate()
    integer(int32), target :: a(8)
    character(9) :: cut(2)
    character(8) :: command
    cut = "untouched"
    stat = -1
    call mfy_unmap_array(device, a, stat, cut(1))
    call expect(stat == 0 .and. cut(1) == "untouched", "success zeroes stat and leaves errmsg alone")
    call mfy_update_host(stream, a, stat, cut(1))
    call expect(stat > 0 .and. cut(1) == "the array" .and. cut(2) == "untouched", "a message is cut to fit")
    call mfy_update_host(stream, a, stat)
    call expect(stat == mfy_error_not_found, "stat works without errmsg")
    call get_command_argument(1, command)
    if (command == "no-stat") call mfy_update_host(stream, a, errmsg=errmsg)
    if (command == "no-stat") print '(a)', "the program went on"
  end subroutine
end program array_test
