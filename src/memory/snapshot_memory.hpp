// The host memory that a save in the background copies its tensors into. Fresh pages cost more than that copy, so the
// process keeps them for its next save.
#pragma once

#include <list>

#include "base/os/pages.hpp"

namespace mfy {

class SnapshotMemory {
 public:
  /// Takes kept pages if they are enough, and else frees them for new ones. Fails with out_of_memory.
  explicit SnapshotMemory(Size bytes);
  SnapshotMemory(const SnapshotMemory&) = delete;
  SnapshotMemory& operator=(const SnapshotMemory&) = delete;
  ~SnapshotMemory() { give_back(); }

  std::byte* data() const { return pages_.front().data(); }
  /// Can be repeated.
  void give_back() noexcept;

  /// A quarter of the memory that is available now, of which the kept pages are a part.
  static Size default_limit();
  /// Frees the kept pages.
  static void trim();

 private:
  std::list<Pages> pages_;  // one, which changes lists without an allocation
};

}  // namespace mfy
