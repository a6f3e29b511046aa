// Locks for sections of a few dozen instructions, where std::mutex would be most of the cost.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>

#include "base/checked.hpp"

namespace mfy {

inline void cpu_relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Spins briefly, then yields, so that it also makes progress on one CPU.
template <class Condition>
void spin_until(Condition&& met) noexcept {
  for (unsigned spins = 0; !met(); ++spins) {
    if (spins < 128) {
      cpu_relax();
    } else {
      sched_yield();
    }
  }
}

/// Never held across a driver call or a wait.
class SpinLock {
 public:
  bool try_lock() noexcept { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() noexcept {
    if (try_lock()) [[likely]] {
      return;
    }
    spin_until([this] { return !held_.load(std::memory_order_relaxed) && try_lock(); });
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

inline constexpr unsigned lane_count = 8;

/// Locks one of `lane_count` lanes, given by `lock_of(lane)`, and returns its number. A thread keeps to its lane until
/// it finds it taken, so threads spread out only as far as they collide, and one thread alone uses lane 0.
template <class LockOf>
unsigned lock_own_lane(LockOf&& lock_of) noexcept {
  [[gnu::tls_model("initial-exec")]] static constinit thread_local unsigned own = 0;
  unsigned lane = own;
  if (lock_of(lane).try_lock()) [[likely]] {
    return lane;
  }
  lane = (lane + 1) % lane_count;
  own = lane;
  lock_of(lane).lock();
  return lane;
}

/// For data that is read far more often than written: readers touch no common cache line, a writer takes every lane.
class ReadMostlyLock {
 public:
  [[nodiscard]] std::unique_lock<SpinLock> read() const noexcept {
    const unsigned lane = lock_own_lane([this](unsigned i) -> SpinLock& { return lanes_[i].lock; });
    return {lanes_[lane].lock, std::adopt_lock};
  }
  void lock() noexcept {
    for (Lane& lane : lanes_) lane.lock.lock();
  }
  void unlock() noexcept {
    for (Lane& lane : lanes_) lane.lock.unlock();
  }

 private:
  struct alignas(cache_line) Lane {
    SpinLock lock;
  };
  mutable std::array<Lane, lane_count> lanes_;
};

}  // namespace mfy
