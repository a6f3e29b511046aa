// The limits that a container or a batch system has put on this process.
#pragma once

#include <filesystem>

#include "base/checked.hpp"

namespace mfy {

/// Each limit is the tightest of the cgroups that the process is in and of those above them, or `unlimited`.
struct Cgroups {
  std::filesystem::path membership = "/proc/self/cgroup";
  std::filesystem::path root = "/sys/fs/cgroup";

  /// In whole CPUs, rounded up.
  Size cpu_quota() const;
  Size memory_limit() const;
  /// What is left of that now. Cached files count as free.
  Size memory_room() const;
};

/// The machine's memory, or less if the process's cgroup allows less.
Size usable_memory();
/// What the process could take of that now, without swapping.
Size available_memory();

}  // namespace mfy
