/* The MPI adapter, with Fortran's handles. */
#include <memferry/interop/mpi.h>

#include "binding.h"

/* MPI_Comm_f2c aborts unless MPI is running. The adapter says so itself. */
static MPI_Comm comm_of(int comm) { return mfy_mpi_engine_is_running(NULL) ? MPI_Comm_f2c(comm) : MPI_COMM_NULL; }

mfy_status mfy_fortran_mpi_open_device(int comm, const char* name, mfy_device** device) {
  return mfy_mpi_open_device(comm_of(comm), name, device);
}

mfy_status mfy_fortran_mpi_team_create(int comm, mfy_device* device, bool cuda_aware, bool hip_aware, mfy_team** team) {
  mfy_status status = mfy_mpi_check_comm(comm_of(comm));
  if (status == MFY_OK) status = mfy_mpi_agree(comm_of(comm), mfy_fortran_outcome(MFY_OK));
  if (status != MFY_OK) return status;
  const mfy_mpi_options options = {.struct_size = sizeof options, .cuda_aware = cuda_aware, .hip_aware = hip_aware};
  return mfy_mpi_team_create(comm_of(comm), device, &options, team);
}

mfy_status mfy_fortran_mpi_window(mfy_team* team, mfy_buffer buffer, int rank, int* window, int64_t* displacement) {
  MPI_Win found = MPI_WIN_NULL;
  MPI_Aint place = 0;
  const mfy_status status = mfy_mpi_window(team, buffer, rank, &found, &place);
  if (status != MFY_OK) return status;
  *window = MPI_Win_c2f(found);
  *displacement = place;
  return MFY_OK;
}
