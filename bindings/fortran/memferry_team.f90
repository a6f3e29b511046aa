!> Teams of ranks, and their symmetric memory. The module memferry_mpi makes a team of a communicator.
module memferry_team
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_scratch
  use memferry_status
  implicit none
  private
  public :: mfy_team_create, mfy_team_get_info, mfy_team_barrier, mfy_team_close
  public :: mfy_symmetric_allocate, mfy_symmetric_free, mfy_symmetric_locate
  public :: mfy_team_reserve_scratch, mfy_team_release_scratch

  type, bind(c) :: team_info
    integer(c_int64_t) :: struct_size
    character(kind=c_char) :: engine(64)
    type(c_ptr) :: device
    integer(c_int) :: rank, size, node_rank, node_size, symmetric_memory
    logical(c_bool) :: has_messages, reserved(3)
  end type
  type, bind(c) :: symmetric_place
    integer(c_int64_t) :: struct_size
    type(c_ptr) :: address, handle
    integer(c_int64_t) :: offset
  end type

  interface
    integer(c_int) function c_team_create(engine, device, team) bind(c, name="mfy_team_create")
      import
      type(c_ptr), value :: engine, device
      type(c_ptr), intent(inout) :: team
    end function
    integer(c_int) function c_team_get_info(team, info) bind(c, name="mfy_team_get_info")
      import
      type(c_ptr), value :: team
      type(team_info), intent(inout) :: info
    end function
    integer(c_int) function c_team_barrier(team) bind(c, name="mfy_team_barrier")
      import
      type(c_ptr), value :: team
    end function
    integer(c_int) function c_team_close(team) bind(c, name="mfy_team_close")
      import
      type(c_ptr), value :: team
    end function
    integer(c_int) function c_symmetric_allocate(team, count, element_size, buffer) &
      bind(c, name="mfy_symmetric_allocate")
      import
      type(c_ptr), value :: team
      integer(c_int64_t), value :: count, element_size
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_symmetric_free(team, buffer) bind(c, name="mfy_symmetric_free")
      import
      type(c_ptr), value :: team
      type(c_buffer), intent(inout) :: buffer
    end function
    integer(c_int) function c_symmetric_locate(team, buffer, place) bind(c, name="mfy_symmetric_locate")
      import
      type(c_ptr), value :: team
      type(c_buffer), value :: buffer
      type(symmetric_place), intent(inout) :: place
    end function
    integer(c_int) function c_team_reserve_scratch(team, scratch, size) bind(c, name="mfy_team_reserve_scratch")
      import
      type(c_ptr), value :: team
      type(mfy_scratch), intent(inout) :: scratch
      integer(c_int64_t), value :: size
    end function
    integer(c_int) function c_team_release_scratch(team) bind(c, name="mfy_team_release_scratch")
      import
      type(c_ptr), value :: team
    end function
    subroutine c_buffer_retain(buffer) bind(c, name="mfy_buffer_retain")
      import
      type(c_buffer), value :: buffer
    end subroutine
  end interface

contains

  !> One rank with no engine, on the default device unless one is given. Its symmetric memory is device memory.
  subroutine mfy_team_create(team, device, stat, errmsg)
    type(mfy_team), intent(inout) :: team
    type(mfy_device), intent(in), optional :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: chosen, made
    integer(c_int) :: status
    status = choose_device(device, chosen)
    if (status == mfy_ok) status = c_team_create(c_null_ptr, chosen, made)
    call hand_over(status, made, team, stat, errmsg)
  end subroutine

  !> Fills in those results that are present. Ranks count from 0. `device` is a new reference: release it.
  subroutine mfy_team_get_info(team, rank, size, node_rank, node_size, symmetric_memory, device, stat, errmsg)
    type(mfy_team), intent(in) :: team
    integer(c_int), intent(inout), optional :: rank, size, node_rank, node_size, symmetric_memory
    type(mfy_device), intent(inout), optional :: device
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(team_info) :: info
    integer(c_int) :: status
    info%struct_size = c_sizeof(info)
    status = c_team_get_info(c_of(team), info)
    call report(status, stat, errmsg)
    if (status /= mfy_ok) return
    if (present(rank)) rank = info%rank
    if (present(size)) size = info%size
    if (present(node_rank)) node_rank = info%node_rank
    if (present(node_size)) node_size = info%node_size
    if (present(symmetric_memory)) symmetric_memory = info%symmetric_memory
    if (present(device)) call share_device(info%device, device)
  end subroutine

  !> Collective. It does not wait for any stream.
  subroutine mfy_team_barrier(team, stat, errmsg)
    type(mfy_team), intent(in) :: team
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_team_barrier(c_of(team)), stat, errmsg)
  end subroutine

  !> Collective: frees all symmetric memory and scratch. Call it before the engine is finalised.
  subroutine mfy_team_close(team, stat, errmsg)
    type(mfy_team), intent(in) :: team
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_team_close(c_of(team)), stat, errmsg)
  end subroutine

  !> Collective: `count` times `element_size` bytes on each rank, not cleared. Once all ranks have released it, the
  !> next collective call frees it.
  subroutine mfy_symmetric_allocate(team, count, element_size, buffer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    class(*), intent(in) :: count, element_size
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: made
    integer(c_int) :: status
    status = c_symmetric_allocate(c_of(team), count_of(count), count_of(element_size), made)
    call hand_over(status, made, buffer, stat, errmsg, fortran_element(count_of(element_size)))
  end subroutine

  !> Collective: waits for the queued work on the buffer that mfy_symmetric_allocate gave, frees it and clears it.
  subroutine mfy_symmetric_free(team, buffer, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_buffer), intent(inout) :: buffer
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_buffer) :: given
    integer(c_int) :: status
    logical :: is_borrowed
    given = c_of(buffer)
    is_borrowed = .not. buffer%is_counted
    ! A slice has no reference to give up. With one of its own, it is refused like any second handle.
    if (is_borrowed) call c_buffer_retain(given)
    status = c_symmetric_free(c_of(team), given)
    if (is_borrowed) call c_buffer_release(given)
    if (status == mfy_ok) buffer%c_handle = given  ! which has been cleared
    if (status == mfy_ok) call mfy_release(buffer)
    call report(status, stat, errmsg)
  end subroutine

  !> The address of a symmetric buffer, or of a slice of one, as the engine's own calls take it. Never waits.
  subroutine mfy_symmetric_locate(team, buffer, address, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_buffer), intent(in) :: buffer
    type(c_ptr), intent(inout) :: address
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(symmetric_place) :: place
    integer(c_int) :: status
    place%struct_size = c_sizeof(place)
    status = c_symmetric_locate(c_of(team), c_of(buffer), place)
    call report(status, stat, errmsg)
    if (status == mfy_ok) address = place%address
  end subroutine

  !> Collective: binds a symmetric scratch to the team, and grows it to the largest `size` of any rank.
  subroutine mfy_team_reserve_scratch(team, scratch, size, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_scratch), intent(inout) :: scratch
    class(*), intent(in) :: size
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_team_reserve_scratch(c_of(team), scratch, count_of(size)), stat, errmsg)
  end subroutine

  !> Collective: frees the storage of all the team's scratch.
  subroutine mfy_team_release_scratch(team, stat, errmsg)
    type(mfy_team), intent(in) :: team
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_team_release_scratch(c_of(team)), stat, errmsg)
  end subroutine
end module memferry_team
