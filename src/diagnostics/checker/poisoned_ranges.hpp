// Junk over the host memory that a queued download will write, so that a program that reads it too early never finds
// the right bytes there from an earlier round. Not thread-safe.
//
// Earlier work may still need the old bytes. So they are scrambled, not lost, and whatever is about to touch them in
// stream order unpoisons them first.
#pragma once

#include <map>

#include "base/checked.hpp"

namespace mfy::checker {

class PoisonedRanges {
 public:
  void poison(Range range);
  /// Restores every poisoned range that touches `range`, unless its memory is no longer mapped.
  void unpoison(Range range) noexcept;
  /// Forgets them without touching memory.
  void abandon(Range range) noexcept;

 private:
  std::map<Size, Size>::iterator first_touching(Range range);

  std::map<Size, Size> ends_;  // disjoint, by where they begin
};

}  // namespace mfy::checker
