// A set of addresses or offsets, kept as disjoint ranges.
#pragma once

#include <algorithm>
#include <map>

#include "base/checked.hpp"

namespace mfy {

class RangeSet {
 public:
  /// Joins it with the ranges that it touches or adjoins. Changes nothing if it throws.
  void add(Range range) {
    auto at = ends_.upper_bound(range.begin);
    if (at != ends_.begin() && std::prev(at)->second >= range.begin) {
      --at;
    } else {
      at = ends_.emplace_hint(at, range.begin, range.end);
    }
    for (auto next = std::next(at); next != ends_.end() && next->first <= range.end; next = ends_.erase(next)) {
      range.end = std::max(range.end, next->second);
    }
    at->second = std::max(at->second, range.end);
  }

  /// The first part of `range` that is not in the set; empty if there is none.
  Range first_gap(Range range) const {
    const auto next = ends_.upper_bound(range.begin);
    if (next != ends_.begin()) range.begin = std::clamp(std::prev(next)->second, range.begin, range.end);
    if (next != ends_.end()) range.end = std::min(range.end, next->first);
    return range;
  }

  Size range_count() const { return ends_.size(); }
  /// Fills the gaps. The set is not empty.
  void join_all() { add({ends_.begin()->first, ends_.rbegin()->second}); }

 private:
  std::map<Size, Size> ends_;  // by where they begin
};

}  // namespace mfy
