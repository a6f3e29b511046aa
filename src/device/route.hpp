// The ways that bytes can take, and the count of how many took each.
#pragma once

#include <array>
#include <atomic>

#include "base/checked.hpp"
#include "base/spin_lock.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
enum class Route : std::int32_t { none, direct, driver, staged, packed };
inline constexpr Size route_count = 5;

constexpr const char* name_of(Route route) {
  return std::array{"none", "direct", "driver", "staged", "packed"}.at(static_cast<Size>(route));
}

/// What the caller is promised on return.
enum class Timing {
  queued,       // nothing: both ends are Buffers
  source_read,  // the source is a host range, which may then change
  finished,     // the data is there
};

struct Transfer {
  Route route = Route::none;
  const char* reason = "";  // static text
  Size bytes = 0;
};

struct RouteTotals {
  Size copies = 0;
  Size bytes = 0;
};

/// A device has one of these for each of several streams, so that streams do not contend for it.
class alignas(cache_line) RouteCounts {
 public:
  void add(const Transfer& moved) {
    Counts& counts = counts_[static_cast<Size>(moved.route)];
    counts.copies.fetch_add(1, std::memory_order_relaxed);
    counts.bytes.fetch_add(moved.bytes, std::memory_order_relaxed);
  }
  void add_to(std::array<RouteTotals, route_count>& totals) const {
    for (Size route = 0; route < route_count; ++route) {
      totals[route].copies += counts_[route].copies;
      totals[route].bytes += counts_[route].bytes;
    }
  }

 private:
  struct Counts {
    std::atomic<Size> copies{0};
    std::atomic<Size> bytes{0};
  };
  std::array<Counts, route_count> counts_;
};

}  // namespace mfy
