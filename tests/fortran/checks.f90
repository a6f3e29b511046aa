!> What the Fortran tests assert with, and the device that they run on.
module checks
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use memferry
  implicit none

  type(mfy_device) :: device
  type(mfy_stream) :: stream
  integer :: stat = 0
  character(400) :: errmsg = ""
  integer, private :: failures = 0

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(2a)') "this does not hold: ", what
    failures = failures + 1
  end subroutine

  !> About the last call that was given `stat` and `errmsg`.
  subroutine expect_error(code, words, what)
    integer, intent(in) :: code
    character(*), intent(in) :: words, what
    character(12) :: got
    write (got, '(i0)') stat
    call expect(stat == code .and. index(errmsg, words) > 0, what//" (stat "//trim(got)//": "//trim(errmsg)//")")
    stat = 0
    errmsg = ""
  end subroutine

  function words_in(buffer) result(words)
    type(mfy_buffer), intent(in) :: buffer
    integer(int32), allocatable :: words(:)
    allocate (words(mfy_buffer_size(buffer)/4))
    call mfy_download(stream, buffer, words)
  end function

  !> Also checks that the test has let go of all its memory.
  subroutine finish()
    type(mfy_memory_stats) :: on_device, pinned
    call mfy_stream_sync(stream)
    call mfy_device_get_stats(device, on_device, pinned)
    call expect(on_device%live == 0 .and. pinned%live == 0, "no memory is left live")
    call mfy_release(stream)
    call mfy_release(device)
    if (failures > 0) error stop "a test failed"
  end subroutine
end module checks
