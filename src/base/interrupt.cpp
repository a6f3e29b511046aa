#include "base/interrupt.hpp"

#include <thread>

#include "base/call_scope.hpp"
#include "base/failure.hpp"

namespace mfy {
namespace {

// The shortest sleep takes some 60 µs. It is taken only once that is a small part of the time spent, and so are the
// longer ones.
constexpr std::chrono::nanoseconds poll_without_sleep = std::chrono::microseconds(500);
constexpr std::chrono::nanoseconds longest_poll_sleep = std::chrono::milliseconds(1);
constexpr std::chrono::nanoseconds longest_sleep_beside_work = std::chrono::microseconds(20);
constexpr int slept_part_of_wait = 16;

}  // namespace

void check_interrupt() {
  if (!is_interruptible()) return;
  const UsersCode scope;
  const InterruptCheck check = interrupt_check;
  const Uninterruptible inside;  // it may call the library
  if (check.is_interrupted(check.data)) fail(Code::cancelled, "the call was interrupted");
}

void do_side_work() noexcept {
  // It may wait, and so come here again, or start more.
  if (const SideWork work = std::exchange(side_work, nullptr); work && work()) side_work = work;
}

bool poll_until(const std::function<bool()>& is_done, Clock::time_point deadline) {
  const Clock::time_point start = Clock::now();
  for (Clock::time_point checked = start; !is_done();) {
    do_side_work();
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return false;
    if (now - checked >= interrupt_period) {
      checked = now;
      check_interrupt();
    } else if (now - start < poll_without_sleep) {
      std::this_thread::yield();
    } else {
      const std::chrono::nanoseconds longest = has_side_work() ? longest_sleep_beside_work : longest_poll_sleep;
      std::this_thread::sleep_for(std::min({(now - start) / slept_part_of_wait, longest, deadline - now}));
    }
  }
  return true;
}

}  // namespace mfy
