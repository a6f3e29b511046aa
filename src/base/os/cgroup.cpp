#include "base/os/cgroup.hpp"

#include <unistd.h>

#include <fstream>
#include <limits>

#include "base/failure.hpp"
#include "base/os/pages.hpp"

namespace mfy {
namespace {

/// Version 2 has "quota period" or "max period" in one file. Version 1 has two files, and -1 for no quota.
Size quota_in(const std::filesystem::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? divide_up(static_cast<Size>(quota), static_cast<Size>(period)) : unlimited;
}

/// Version 2 has a number or "max", and version 1 always a number.
Size memory_limit_in(const std::filesystem::path& folder) {
  Size bytes = 0;
  const bool has_limit =
      std::ifstream(folder / "memory.max") >> bytes || std::ifstream(folder / "memory.limit_in_bytes") >> bytes;
  return has_limit ? bytes : unlimited;
}

/// The number after a word that starts a line.
std::optional<Size> listed_in(const std::filesystem::path& path, std::string_view label) {
  std::ifstream file(path);
  for (std::string word; file >> word; file.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    if (Size number = 0; word == label && file >> number) return number;
  }
  return {};
}

Size memory_room_in(const std::filesystem::path& folder) {
  const Size limit = memory_limit_in(folder);
  if (limit == unlimited) return limit;
  Size used = 0;
  const bool is_version_2 = static_cast<bool>(std::ifstream(folder / "memory.current") >> used);
  if (!is_version_2) std::ifstream(folder / "memory.usage_in_bytes") >> used;
  for (const char* cached : {"active_file", "inactive_file"}) {
    used -= std::min(used, listed_in(folder / "memory.stat", text(is_version_2 ? "" : "total_", cached)).value_or(0));
  }
  return limit - std::min(limit, used);
}

Size tightest(const Cgroups& groups, const char* controller, Size (*limit_in)(const std::filesystem::path&)) {
  Size limit = unlimited;
  std::ifstream lines(groups.membership);
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    if (!controllers.empty() && text(",", controllers, ",").find(text(",", controller, ",")) == std::string::npos) {
      continue;
    }
    // A container may see its own group as the root, under a name that it cannot reach.
    std::filesystem::path folder = groups.root / controllers;
    limit = std::min(limit, limit_in(folder));
    for (const auto& part : std::filesystem::path(group).relative_path()) {
      limit = std::min(limit, limit_in(folder /= part));
    }
  }
  return limit;
}

}  // namespace

Size Cgroups::cpu_quota() const { return tightest(*this, "cpu", quota_in); }

Size Cgroups::memory_limit() const { return tightest(*this, "memory", memory_limit_in); }

Size Cgroups::memory_room() const { return tightest(*this, "memory", memory_room_in); }

Size available_memory() {
  const Size in_machine = listed_in("/proc/meminfo", "MemAvailable:").value_or(usable_memory() / kib) * kib;
  return std::min(in_machine, Cgroups().memory_room());
}

Size usable_memory() {
  // Asked once, since that reads several files.
  static constinit std::atomic<Size> found{0};
  if (found == 0) found = std::min(static_cast<Size>(sysconf(_SC_PHYS_PAGES)) * page_size(), Cgroups().memory_limit());
  return found;
}

}  // namespace mfy
