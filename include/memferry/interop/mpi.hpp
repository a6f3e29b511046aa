// Teams on MPI 3.0 or later. Symmetric memory is the memory of a window. Link your MPI library: memferry does not.
#pragma once

#include <memferry/interop/mpi.h>

#include <memferry/team.hpp>

namespace memferry::mpi {

/// Collective: open_device_for_rank, for this rank's place among those of `comm` on its node. If it fails on one rank,
/// it throws on all.
[[nodiscard]] inline Device open_device(MPI_Comm comm, std::string_view name = {}) {
  mfy_device* device = nullptr;
  detail::check(mfy_mpi_open_device(comm, std::string(name).c_str(), &device));
  return Device::from_c(device);
}

struct TeamOptions {
  /// Your MPI sends and receives CUDA device memory, and you keep the device's context current for it.
  bool cuda_aware = false;
  /// The same for HIP device memory, and the current device.
  bool hip_aware = false;
};

/// Collective: the ranks of `comm`, on a duplicate of it. With no device, the default one for this rank's place on its
/// node.
[[nodiscard]] inline Team team(MPI_Comm comm, const Device& device = {}, TeamOptions options = {}) {
  auto c = detail::sized<mfy_mpi_options>();
  c.cuda_aware = options.cuda_aware;
  c.hip_aware = options.hip_aware;
  mfy_team* made = nullptr;
  detail::check(mfy_mpi_team_create(comm, device.c_handle(), &c, &made));
  return Team::from_c(made);
}

/// What MPI_Put, MPI_Get and MPI_Accumulate take.
struct Window {
  MPI_Win handle = MPI_WIN_NULL;
  MPI_Aint displacement = 0;  ///< In bytes.
};

/// Where a symmetric Buffer, or a slice of one, lies on `rank`. The window's epochs are yours, and freeing the Buffer
/// frees it. Never waits.
template <Element T>
Window window(const Team& team, const Buffer<T>& buffer, int rank) {
  Window found;
  detail::check(mfy_mpi_window(team.c_handle(), buffer.c_handle(), rank, &found.handle, &found.displacement));
  return found;
}

}  // namespace memferry::mpi
