// Lets a thread's waits be ended from outside, as by Ctrl-C in Python, or do side work, as its messages need.
//
// No driver's wait can be interrupted. So on a thread that has either, the library polls instead, but only in those
// waits that it can walk away from: for work that was queued before the call, and never for commands that still touch
// the caller's memory.
#pragma once

#include "base/wakeup.hpp"

#include <functional>
#include <utility>

namespace mfy {

struct InterruptCheck {
  bool (*is_interrupted)(void* data) = nullptr;
  void* data = nullptr;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local InterruptCheck interrupt_check;

inline constexpr std::chrono::milliseconds interrupt_period{50};

inline bool is_interruptible() noexcept { return interrupt_check.is_interrupted != nullptr; }

/// Fails with cancelled if this thread's check says so. That is the user's code: no lock may be held.
void check_interrupt();

/// Work that only this thread can advance. It returns whether there is any left.
using SideWork = bool (*)() noexcept;

[[gnu::tls_model("initial-exec")]] inline constinit thread_local SideWork side_work = nullptr;

inline bool has_side_work() noexcept { return side_work != nullptr; }
/// No lock may be held.
void do_side_work() noexcept;

inline bool waits_by_polling() noexcept { return is_interruptible() || has_side_work(); }

/// Around a wait that must run to its end, with nothing else meanwhile.
class Uninterruptible {
 public:
  Uninterruptible() noexcept
      : before_(std::exchange(interrupt_check, {})), side_work_(std::exchange(side_work, nullptr)) {}
  Uninterruptible(const Uninterruptible&) = delete;
  Uninterruptible& operator=(const Uninterruptible&) = delete;
  ~Uninterruptible() {
    interrupt_check = before_;
    if (side_work_) side_work = side_work_;
  }

 private:
  InterruptCheck before_;
  SideWork side_work_;
};

/// Asks `is_done` until it says so, and returns whether that was in time. It can be interrupted.
bool poll_until(const std::function<bool()>& is_done, Clock::time_point deadline = no_deadline);

}  // namespace mfy
