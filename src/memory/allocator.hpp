// All the memory that one device holds: its budgets, its pools and its staging, and what to do when they run short.
#pragma once

#include "memory/pool.hpp"
#include "memory/staging_ring.hpp"

namespace mfy {

struct Limits {
  std::optional<Size> device_bytes, pinned_bytes, staging_bytes, cached_bytes;
};

struct MemoryStats {
  Size live = 0, pending = 0, cached = 0, reserved = 0, peak_reserved = 0, driver_allocations = 0;
};

class Allocator {
 public:
  /// Takes its limits from the environment.
  Allocator(Device& device, PoolOwner& owner, Backend& backend);

  /// `memory` is one that the device offers, and the request is neither empty nor larger than a buffer can be.
  Block& allocate(Memory memory, const BlockRequest& request) {
    Pool& from = pool(memory);
    const bool plain = request.pooled && !from.budget().overdrawn() && !from.has_unpooled_to_release();
    Block* const block = plain ? from.take(request) : nullptr;
    return block ? *block : allocate_slowly(from, request);
  }

  /// Fails with over_budget, and changes nothing, if a limit is below what is live.
  void set_limits(const Limits& limits);
  Limits limits() const;
  /// Memory::shared counts as device memory. Staging and pins count as pinned memory.
  MemoryStats stats(Memory memory);
  Size staging_bytes();

  /// Gives the driver what is over the limits.
  void collect();
  /// Gives the driver all that is idle, after waiting for pending blocks if `wait`.
  void release_idle(Memory memory, bool wait);
  void trim();
  /// The oldest of what is idle, until no more than that is reserved.
  void trim_to(Memory memory, Size reserved);

  /// Throws the error for a request that cannot be met.
  [[noreturn]] void fail_short(Memory memory, Size bytes, const Failure& cause);

  Ref<Allocation> find(Size device_address);
  StagingRing& staging() { return staging_; }
  const std::shared_ptr<Budget>& budget(Memory memory) const {
    return memory == Memory::pinned ? pinned_budget_ : device_budget_;
  }

  /// Locks every arena, so that no block changes hands until unlock().
  void lock();
  void unlock();
  /// These two need lock(). The first has each arena with live blocks release the device once it has none.
  bool watch_live_blocks();
  bool has_pending_blocks();

 private:
  Pool& pool(Memory memory) { return pools_[static_cast<Size>(memory)]; }
  Block& allocate_slowly(Pool& from, const BlockRequest& request);
  Block& allocate_under_pressure(Pool& from, const BlockRequest& request, Failure cause);
  /// Of the pools that share `memory`'s budget, with those of `first` first.
  PendingTicks pending_ticks(Memory memory, const Timeline* first);

  const Description& description_;
  const std::shared_ptr<Budget> device_budget_;
  const std::shared_ptr<Budget> pinned_budget_;
  std::atomic<Size> cached_limit_;
  std::array<Pool, 3> pools_;  // in the order of Memory
  StagingRing staging_;
};

}  // namespace mfy
