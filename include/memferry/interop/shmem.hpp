// Teams on OpenSHMEM 1.3 or later, of all its PEs. Link your OpenSHMEM library: memferry does not.
#pragma once

#include <memferry/interop/shmem.h>

#include <memferry/team.hpp>

namespace memferry::shmem {

/// Collective. With no device, the default one for this PE's place on its node. Team::address gives the addresses that
/// OpenSHMEM's own calls take.
[[nodiscard]] inline Team team(const Device& device = {}) {
  mfy_team* made = nullptr;
  detail::check(mfy_shmem_team_create(device.c_handle(), &made));
  return Team::from_c(made);
}

}  // namespace memferry::shmem
