// The exact bytes that an operation touches in one allocation, or in host memory.
#pragma once

#include <memory>

#include "device/operation.hpp"

namespace mfy::checker {

/// Offsets into the allocation, or host addresses. Cheap to copy.
class Footprint {
 public:
  explicit Footprint(const MemoryAccess& touch);

  Range hull() const { return hull_; }
  /// Sorted and apart. There are none if they are too many to list: then the bytes lie somewhere in the hull.
  std::span<const Range> runs() const { return scattered_ ? std::span(*scattered_) : std::span(&hull_, 1); }
  bool is_exact() const { return !runs().empty(); }
  bool covers(const Footprint& other) const { return !scattered_ && hull_.contains(other.hull_); }

  /// The first run of bytes that both are known to have; empty if there is none.
  Range first_shared(const Footprint& other) const;

 private:
  Range hull_;
  std::shared_ptr<const std::vector<Range>> scattered_;
};

}  // namespace mfy::checker
