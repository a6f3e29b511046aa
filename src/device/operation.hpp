// One call on a stream as its user sees it, whatever commands it takes. The checker, the trace and the log work from
// this, and it is made only while one of them is on.
#pragma once

#include <functional>
#include <span>

#include "device/route.hpp"
#include "memory/allocation.hpp"

namespace mfy {

/// Lists runs of bytes, in any order, as offsets into a slice. Gives nothing if there are more than `most`.
using ListRuns = std::function<std::optional<std::vector<Range>>(Size most)>;

/// Memory that an operation reads or writes. One that may do both counts as writing.
struct MemoryAccess {
  Slice slice;  // with no allocation, a host range whose address is the offset
  bool writes = false;
  bool at_home = false;            // it is the slice's place in its import's home that is touched
  const ListRuns* runs = nullptr;  // null: every byte

  static MemoryAccess of(Range host, bool writes) { return {{nullptr, host.begin, host.size()}, writes}; }
  static MemoryAccess home_of(Slice import, bool writes) { return {import, writes, true}; }

  /// Empty for device memory and for the device's side of an import.
  Range host_range() const {
    if (!slice.allocation) return {slice.offset, slice.offset + slice.size};
    if (at_home) return Range::of(slice.home(), slice.size);
    return slice.is_host_memory() && !slice.home() ? Range::of(slice.host(), slice.size) : Range{};
  }
};

struct Operation {
  enum class Kind {
    transfer,       // it has a route, and its source comes first; a file is no MemoryAccess
    host_function,  // it may touch any host memory
    lending,        // the application's own work touches the memory, nobody knows when
    sync,
    other,
  };

  std::string_view name;
  Kind kind = Kind::other;
  Timing timing = Timing::queued;
  std::span<const MemoryAccess> touches;
  std::string_view subject{};         // the name of a kernel or a file
  const Transfer* planned = nullptr;  // of a Request, which goes on after the call: what it will move
};

/// "the copy from 'x' to 'y'"
std::string describe(const Operation& operation);
/// "'x'", "the home of 'x'" or "host memory"
std::string name_of(const MemoryAccess& touch);

}  // namespace mfy
