// Caps on a device's memory, and what it holds now.
#pragma once

#include <memferry/c/limits.h>

#include <memferry/transfer.hpp>

#include <array>

namespace memferry {

inline constexpr std::size_t unlimited = MFY_UNLIMITED;

/// In set_limits, a member that is left out stays as it is.
struct Limits {
  static constexpr std::size_t unchanged = unlimited - 1;

  std::size_t device_bytes = unchanged;   ///< Device and shared memory. Unlimited by default.
  std::size_t pinned_bytes = unchanged;   ///< Pinned allocations, pins and staging. Unlimited by default.
  std::size_t staging_bytes = unchanged;  ///< 64 MiB by default.
  /// What each pool may keep unused. By default a quarter of the device's memory, or of the host's if that is less.
  std::size_t cached_bytes = unchanged;

  friend bool operator==(const Limits&, const Limits&) = default;
};

/// In bytes. live + pending + cached = reserved.
struct MemoryStats {
  std::size_t live = 0;     ///< Has a handle.
  std::size_t pending = 0;  ///< Dropped, but queued work may still use it.
  std::size_t cached = 0;   ///< Free for reuse.
  std::size_t reserved = 0;
  std::size_t peak_reserved = 0;
  std::size_t driver_allocations = 0;  ///< A count, since the device was opened.

  friend bool operator==(const MemoryStats&, const MemoryStats&) = default;
};

struct RouteStats {
  std::size_t copies = 0;
  std::size_t bytes = 0;
};

struct Stats {
  MemoryStats device{};
  MemoryStats pinned{};
  std::size_t staging_bytes = 0;  ///< Part of pinned.reserved.
  std::array<RouteStats, 8> routes{};

  /// What this device's streams have copied by that route.
  RouteStats route(Route which) const { return routes.at(static_cast<std::size_t>(which)); }
};

namespace detail {

/// C says "unchanged" with 0 and C++ with the value that C uses for no bytes, so one swap converts either way.
constexpr std::size_t swap_zero_and_unchanged(std::size_t limit) {
  static_assert(Limits::unchanged == MFY_LIMIT_ZERO);
  return limit == 0 ? Limits::unchanged : limit == Limits::unchanged ? 0 : limit;
}

inline MemoryStats from_c(const mfy_memory_stats& c) {
  return {c.live, c.pending, c.cached, c.reserved, c.peak_reserved, c.driver_allocations};
}

}  // namespace detail
}  // namespace memferry
