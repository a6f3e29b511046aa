!> Status codes, how they reach `stat` and `errmsg`, and plain arguments as C takes them.
module memferry_status
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: c_flag, c_string, count_of, counts_of, from_c_string, length_at, object, outcome, report

  integer(c_int), parameter, public :: &
    mfy_ok = 0, mfy_error_invalid_argument = 1, mfy_error_out_of_range = 2, mfy_error_size_mismatch = 3, &
    mfy_error_overlap = 4, mfy_error_read_only = 5, mfy_error_busy = 6, mfy_error_out_of_memory = 7, &
    mfy_error_over_budget = 8, mfy_error_import_refused = 9, mfy_error_not_found = 10, mfy_error_unsupported = 11, &
    mfy_error_io = 12, mfy_error_bad_format = 13, mfy_error_driver = 14, mfy_error_misuse = 15, &
    mfy_error_forked = 16, mfy_error_cancelled = 17

  interface
    type(c_ptr) function c_last_error() bind(c, name="mfy_last_error")
      import
    end function
    type(c_ptr) function c_status_name(status) bind(c, name="mfy_status_name")
      import
      integer(c_int), value :: status
    end function
    integer(c_int) function c_object(status, message) bind(c, name="mfy_fortran_object")
      import
      integer(c_int), value :: status
      character(kind=c_char), intent(in) :: message(*)
    end function
    !> Ends a call: its first objection if there is one, or else `status`.
    integer(c_int) function outcome(status) bind(c, name="mfy_fortran_outcome")
      import
      integer(c_int), value :: status
    end function
    subroutine c_read_counts(given, counts) bind(c, name="mfy_fortran_read_counts")
      import
      type(*), intent(in) :: given(..)
      integer(c_int64_t), intent(out) :: counts(*)
    end subroutine
    pure integer(c_size_t) function c_length(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  !> False if it is absent.
  pure logical(c_bool) function c_flag(option)
    logical, intent(in), optional :: option
    c_flag = .false.
    if (present(option)) c_flag = logical(option, c_bool)
  end function

  !> Without its trailing blanks. Empty if it is absent.
  pure function c_string(text)
    character(*), intent(in), optional :: text
    character(kind=c_char), allocatable :: c_string(:)
    c_string = [c_null_char]
    if (present(text)) c_string = transfer(trim(text)//c_null_char, c_string)
  end function

  !> Of a C string, which may be null.
  pure integer function length_at(address)
    type(c_ptr), intent(in) :: address
    length_at = 0
    if (c_associated(address)) length_at = int(c_length(address))
  end function

  !> Cuts or pads the C string to fit.
  subroutine from_c_string(address, text)
    type(c_ptr), intent(in) :: address
    character(*), intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    text = ""
    if (.not. c_associated(address)) return
    call c_f_pointer(address, letters, [c_length(address)])
    do i = 1, min(len(text), size(letters))
      text(i:i) = letters(i)
    end do
  end subroutine

  !> An integer of any kind. -1, which no call takes, for anything else.
  integer(c_int64_t) function count_of(given)
    class(*), intent(in) :: given
    integer(c_int) :: status
    select type (given)
    type is (integer(c_int32_t))
      count_of = given
    type is (integer(c_int64_t))
      count_of = given
    type is (integer(c_int16_t))
      count_of = given
    type is (integer(c_int8_t))
      count_of = given
    class default
      count_of = -1
      status = object(mfy_error_invalid_argument, "a size, a count or an index is not an integer")
    end select
  end function

  !> The same for a list. Not class(*), with which gfortran misreads a component such as faces%cell.
  function counts_of(given) result(counts)
    type(*), intent(in) :: given(:)
    integer(c_int64_t), allocatable :: counts(:)
    allocate (counts(size(given)))
    call c_read_counts(given, counts)
  end function

  !> Makes this what the call reports, unless there is an earlier objection; see binding.h. Returns `status`.
  integer(c_int) function object(status, message)
    integer(c_int), intent(in) :: status
    character(*), intent(in) :: message
    object = c_object(status, c_string(message))
  end function

  !> As in `allocate`: `errmsg` changes only on an error, and an error with no `stat` ends the program.
  subroutine report(status, stat, errmsg)
    integer(c_int), intent(in) :: status
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int) :: code
    code = outcome(status)
    if (present(stat)) stat = code
    if (code == mfy_ok) return
    if (.not. present(stat)) call stop_with(code, c_length(c_last_error()))
    if (present(errmsg)) call from_c_string(c_last_error(), errmsg)
  end subroutine

  subroutine stop_with(status, length)
    integer(c_int), intent(in) :: status
    integer(c_size_t), intent(in) :: length
    character(32) :: name
    character(length) :: cause
    character(:), allocatable :: message
    call from_c_string(c_status_name(status), name)
    call from_c_string(c_last_error(), cause)
    message = "memferry: "//trim(name)//": "//cause
    error stop message
  end subroutine
end module memferry_status
