// Teams on NVSHMEM 3, of all its PEs. Symmetric memory is device memory. Link NVSHMEM's host library and the CUDA
// runtime: memferry does not. The PE's CUDA device must be current in every collective call, as for NVSHMEM's own.
//
// This adapter compiles and links, but it has never run on a GPU.
#pragma once

#include <memferry/interop/nvshmem.h>

#include <memferry/team.hpp>

namespace memferry::nvshmem {

/// Collective. The team is on the CUDA device that is current, which is the one that NVSHMEM has taken. Team::address
/// gives the addresses that NVSHMEM's own calls take.
[[nodiscard]] inline Team team() {
  mfy_team* made = nullptr;
  detail::check(mfy_nvshmem_team_create(&made));
  return Team::from_c(made);
}

}  // namespace memferry::nvshmem
