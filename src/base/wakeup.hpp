// Lets threads sleep until something has changed, at no cost to the one who changes it while nobody sleeps.
#pragma once

#include <chrono>
#include <condition_variable>

#include "base/spin_lock.hpp"

namespace mfy {

using Clock = std::chrono::steady_clock;
inline constexpr Clock::time_point no_deadline = Clock::time_point::max();

/// The end of a wait that starts now, for a timeout of any length.
inline Clock::time_point deadline_after(std::chrono::nanoseconds timeout) {
  const Clock::time_point now = Clock::now();
  return timeout < no_deadline - now ? now + timeout : no_deadline;
}

/// Waking a sleeper takes about this long in a virtual machine. So a thread that expects news soon spins for as long.
inline constexpr std::chrono::microseconds wake_time{50};

/// Read `epoch`, look for work, and if there is none, wait with that epoch. Then no news in between is missed.
class Wakeup {
 public:
  Size epoch() const { return epoch_; }

  void notify_all() noexcept {
    if (announce()) changed_.notify_all();
  }
  void notify_one() noexcept {
    if (announce()) changed_.notify_one();
  }

  /// Returns whether there is news.
  bool spin(Size seen, Clock::time_point until) const noexcept {
    while (epoch_ == seen && Clock::now() < until) cpu_relax();
    return epoch_ != seen;
  }

  void sleep(Size seen, Clock::time_point deadline = no_deadline) noexcept {
    const auto has_news = [&] { return epoch_ != seen; };
    std::unique_lock lock(mutex_);
    ++sleepers_;
    deadline == no_deadline ? changed_.wait(lock, has_news)
                            : static_cast<void>(changed_.wait_until(lock, deadline, has_news));
    --sleepers_;
  }

 private:
  /// Returns whether anybody sleeps.
  bool announce() noexcept {
    ++epoch_;
    if (sleepers_ == 0) return false;
    const std::lock_guard lock(mutex_);  // a sleeper is now either waiting, or has yet to look at the epoch
    return true;
  }

  std::atomic<Size> epoch_{0};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;  // only pairs with changed_
  std::condition_variable changed_;
};

}  // namespace mfy
