// Which operations a program has put in order, by vector clocks. Nothing here is thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "base/checked.hpp"

namespace mfy {
class Timeline;
}

namespace mfy::checker {

struct Lane;

/// A set of operations: of each lane, those up to a number.
class Clock {
 public:
  Size of(const Lane& lane) const;
  void raise(Lane& lane, Size number);
  void join(const Clock& other);
  /// The program has been told that all of them are done.
  void make_known() const noexcept;
  /// Whether it may hold an operation that `mark` notes in its lane, and that is not known to be done.
  bool has_unfinished(Size Lane::* mark) const;

 private:
  std::vector<std::pair<Lane*, Size>> entries_;
};

/// The operations of one timeline, numbered from 1.
struct Lane {
  const Timeline* timeline = nullptr;
  Size last = 0;
  Size known = 0;           // the program knows that those up to this one are done
  Size last_opaque = 0;     // it may write host memory that is not on record
  Size last_unguarded = 0;  // it may touch host memory without lifting a veil first
  Clock after;              // what its next operation is ordered after

  Size advance() {
    after.raise(*this, last + 1);
    return ++last;
  }
};

/// Null stands for no work.
using Moment = std::shared_ptr<const Clock>;

}  // namespace mfy::checker
