// The host memory that a stream's queued work may still write. An upload that reads its source during the call must
// first wait for those writes, or it would overtake them.
#pragma once

#include <algorithm>
#include <array>

#include "sync/tick.hpp"

namespace mfy {

/// May overstate the ranges, never understates them.
class HostWrites {
 public:
  static constexpr Range anywhere{0, unlimited};
  /// In place of a range: anywhere, by work that is not memferry's.
  static constexpr Range external{unlimited - 1, unlimited};

  /// `completed` is how far the stream has got.
  void add(Range range, Tick tick, Tick completed) {
    if (range == external) {
      external_ = tick;
      return;
    }
    // Reuse a slot that is finished or touches the range; failing that, widen the one that grows least.
    Write* best = &writes_[0];
    Size least_growth = unlimited;
    for (Write& write : writes_) {
      if (write.tick <= completed) write = {};
      const bool is_free = write.tick == Tick::none;
      const Size growth = write.range.touches(range) ? 0 : is_free ? 1 : hull(write.range, range).size();
      if (growth < least_growth) {
        best = &write;
        least_growth = growth;
      }
    }
    *best = {best->tick == Tick::none ? range : hull(best->range, range), tick};
  }

  /// The last tick that may write into `range`, or none. `only_ours`: external work is known not to.
  Tick last_write_to(Range range, bool only_ours = false) const {
    Tick last = only_ours ? Tick::none : external_;
    for (const Write& write : writes_) {
      if (write.range.touches(range)) last = std::max(last, write.tick);
    }
    return last;
  }

  template <class Visit>
  void for_each_after(Tick completed, Visit&& visit) const {
    if (external_ > completed) visit(external);
    for (const Write& write : writes_) {
      if (write.tick > completed) visit(write.range);
    }
  }

 private:
  struct Write {
    Range range;
    Tick tick = Tick::none;
  };
  static Range hull(Range a, Range b) { return {std::min(a.begin, b.begin), std::max(a.end, b.end)}; }

  std::array<Write, 8> writes_;
  Tick external_ = Tick::none;
};

}  // namespace mfy
