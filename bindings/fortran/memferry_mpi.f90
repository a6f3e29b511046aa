!> Teams on MPI. A communicator or a window is the integer of the module mpi; with mpi_f08, pass comm%mpi_val.
module memferry_mpi
  use, intrinsic :: iso_c_binding
  use memferry_handle
  use memferry_status
  implicit none
  private
  public :: mfy_mpi_open_device, mfy_mpi_team_create, mfy_mpi_window

  interface
    integer(c_int) function c_mpi_open_device(comm, name, device) bind(c, name="mfy_fortran_mpi_open_device")
      import
      integer(c_int), value :: comm
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(inout) :: device
    end function
    integer(c_int) function c_mpi_team_create(comm, device, cuda_aware, hip_aware, team) &
      bind(c, name="mfy_fortran_mpi_team_create")
      import
      integer(c_int), value :: comm
      type(c_ptr), value :: device
      logical(c_bool), value :: cuda_aware, hip_aware
      type(c_ptr), intent(inout) :: team
    end function
    integer(c_int) function c_mpi_window(team, buffer, rank, window, displacement) &
      bind(c, name="mfy_fortran_mpi_window")
      import
      type(c_ptr), value :: team
      type(c_buffer), value :: buffer
      integer(c_int), value :: rank
      integer(c_int), intent(inout) :: window
      integer(c_int64_t), intent(inout) :: displacement
    end function
  end interface

contains

  !> Collective: opens a device for this rank's place on its node. A name with no number says only which back end.
  subroutine mfy_mpi_open_device(comm, device, name, stat, errmsg)
    integer(c_int), intent(in) :: comm
    type(mfy_device), intent(inout) :: device
    character(*), intent(in), optional :: name
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: made
    integer(c_int) :: status
    status = c_mpi_open_device(comm, c_string(name), made)
    call hand_over(status, made, device, stat, errmsg)
  end subroutine

  !> Collective: the ranks of `comm`. With no device, the default one for this rank's place on its node. `cuda_aware`
  !> says that your MPI sends and receives CUDA device memory, and that you keep the device's context current for it.
  !> `hip_aware` says the same of HIP.
  subroutine mfy_mpi_team_create(comm, team, device, cuda_aware, stat, errmsg, hip_aware)
    integer(c_int), intent(in) :: comm
    type(mfy_team), intent(inout) :: team
    type(mfy_device), intent(in), optional :: device
    logical, intent(in), optional :: cuda_aware, hip_aware
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_ptr) :: chosen, made
    integer(c_int) :: status
    status = choose_device(device, chosen)
    status = c_mpi_team_create(comm, chosen, c_flag(cuda_aware), c_flag(hip_aware), made)
    call hand_over(status, made, team, stat, errmsg)
  end subroutine

  !> What MPI_Put, MPI_Get and MPI_Accumulate take to reach a symmetric buffer, or a slice of one, on `rank`.
  subroutine mfy_mpi_window(team, buffer, rank, window, displacement, stat, errmsg)
    type(mfy_team), intent(in) :: team
    type(mfy_buffer), intent(in) :: buffer
    integer(c_int), intent(in) :: rank
    integer(c_int), intent(inout) :: window
    integer(c_int64_t), intent(inout) :: displacement
    integer(c_int), intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    call report(c_mpi_window(c_of(team), c_of(buffer), rank, window, displacement), stat, errmsg)
  end subroutine
end module memferry_mpi
