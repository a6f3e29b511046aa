// The fences that have been recorded on one queue, and that are not known to be done.
#pragma once

#include <algorithm>
#include <deque>

#include "backend/backend.hpp"
#include "sync/tick.hpp"

namespace mfy {

/// A fence that is done only when all operations up to `tick` are.
struct TickFence {
  Tick tick = Tick::none;
  std::shared_ptr<Fence> fence;
};

/// Not thread-safe.
class FenceLog {
 public:
  TickFence record(Queue& queue, Tick tick, bool timed, Tick completed) {
    while (!fences_.empty() && fences_.front().tick <= completed) fences_.pop_front();
    // The oldest stays, or a stream that is further behind than all its fences would never be known to advance.
    if (fences_.size() >= most_fences) fences_.erase(fences_.begin() + 1);
    return fences_.emplace_back(TickFence{tick, queue.record_fence(timed)});
  }

  /// The earliest at or after `tick`, or null.
  const TickFence* find(Tick tick) const {
    const auto found = std::ranges::find_if(fences_, [=](const TickFence& each) { return each.tick >= tick; });
    return found == fences_.end() ? nullptr : &*found;
  }

  /// Has no fence unless the log is full.
  TickFence oldest_if_full() const { return fences_.size() >= most_fences ? fences_.front() : TickFence{}; }
  void clear() noexcept { fences_.clear(); }

 private:
  // Bounds the driver events of a stream that is never synchronised. Without its own fence, a wait takes a later one.
  static constexpr Size most_fences = 64;

  std::deque<TickFence> fences_;
};

}  // namespace mfy
