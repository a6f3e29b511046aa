#include "memory/snapshot_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <mutex>

#include "base/os/cgroup.hpp"
#include "base/os/process.hpp"

namespace mfy {
namespace {

constexpr Size part_of_available = 4;

struct KeptPages {
  std::mutex mutex;  // guards the list; nothing is locked under it
  std::list<Pages> list;
};

}  // namespace

SnapshotMemory::SnapshotMemory(Size bytes) {
  if (bytes == 0) return;
  auto& kept = per_process<KeptPages>();
  {
    const std::lock_guard lock(kept.mutex);
    const auto enough =
        std::ranges::find_if(kept.list, [=](const Pages& each) { return each.range().size() >= bytes; });
    if (enough != kept.list.end()) {
      pages_.splice(pages_.end(), kept.list, enough);
      return;
    }
  }
  trim();
  // With room to spare, as a state that holds a step's number or a log grows a little from one save to the next.
  const Range fresh = pages_.emplace_back(round_up(bytes, huge_page_size)).range();
  // After a fork, as for a loader's workers, each page would be copied at its next write.
  madvise(fresh.data(), fresh.size(), MADV_DONTFORK);
}

void SnapshotMemory::give_back() noexcept {
  auto& kept = per_process<KeptPages>();
  const std::lock_guard lock(kept.mutex);
  kept.list.splice(kept.list.begin(), pages_);
}

Size SnapshotMemory::default_limit() {
  Size bytes = available_memory();
  auto& kept = per_process<KeptPages>();
  const std::lock_guard lock(kept.mutex);
  for (const Pages& each : kept.list) bytes += each.range().size();
  return bytes / part_of_available;
}

void SnapshotMemory::trim() {
  auto& kept = per_process<KeptPages>();
  std::list<Pages> freed;
  const std::lock_guard lock(kept.mutex);
  freed.swap(kept.list);
}

}  // namespace mfy
