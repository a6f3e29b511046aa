#include <memferry/interop/mpi.h>

mfy_status sum_of_ranks_in_c(int* sum) {
  mfy_team* team = NULL;
  mfy_stream* stream = NULL;
  mfy_buffer value = {0};
  mfy_team_info info = {.struct_size = sizeof info};
  const mfy_dtype int32 = {MFY_DTYPE_INT, 32, 1};
  mfy_status status = mfy_mpi_team_create(MPI_COMM_WORLD, NULL, NULL, &team);
  if (status == MFY_OK) status = mfy_team_get_info(team, &info);
  if (status == MFY_OK) status = mfy_stream_create(info.device, &stream);
  if (status == MFY_OK) status = mfy_symmetric_allocate(team, 1, sizeof(int32_t), &value);
  if (status == MFY_OK) status = mfy_fill(stream, value, &info.rank, sizeof info.rank);
  if (status == MFY_OK) status = mfy_all_reduce(team, stream, value, int32, MFY_REDUCTION_SUM, NULL, NULL);
  if (status == MFY_OK) status = mfy_download(stream, value, sum, sizeof *sum, NULL, NULL);
  if (status == MFY_OK) status = mfy_symmetric_free(team, &value);
  if (status == MFY_OK) status = mfy_team_close(team);
  mfy_stream_release(stream);
  mfy_team_release(team);
  return status;
}
