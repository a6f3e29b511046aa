#include "sync/timeline.hpp"

namespace mfy {

Tick Timeline::next_tick() {
  const Tick tick = after(submitted());
  submitted_.store(tick, std::memory_order_release);
  return tick;
}

void Timeline::complete(Tick tick) {
  Tick seen = completed_.load(std::memory_order_relaxed);
  while (seen < tick && !completed_.compare_exchange_weak(seen, tick, std::memory_order_acq_rel)) {
  }
}

void Timeline::start(Queue& queue) noexcept {
  ignore_errors([&] { watching(Tick::never, [&] { queue.start(); }); });
}

TickFence Timeline::fence_for(Tick tick) {
  if (reached(tick)) return {};
  const std::lock_guard lock(mutex_);
  if (reached(tick)) return {};
  if (const TickFence* found = fences_.find(tick)) return *found;
  if (failure.queue_lost()) failure.raise();
  return add_fence(submitted(), false);
}

void Timeline::check_up_to(Tick tick) const {
  if (failure.has_failed_before(tick)) failure.raise();
}

bool Timeline::has_passed(const TickFence& point, Effort effort) {
  bool done = reached(point.tick);
  if (!done) watching(point.tick, [&] { done = point.fence->done(effort); });
  if (done) complete(point.tick);
  return done;
}

void Timeline::pass(const TickFence& point) {
  // A device that runs its work only when asked would run it all on this thread, so the side work has its turn first.
  constexpr int rounds_before_late_work = 32;
  for (int round = 0; has_side_work() && runs_late_ && round < rounds_before_late_work; ++round) do_side_work();
  if (waits_by_polling()) poll_until([&] { return !waits_by_polling() || has_passed(point, Effort::push); });
  if (!reached(point.tick)) watching(point.tick, [&] { point.fence->wait(); });
  complete(point.tick);
}

bool Timeline::poll(const TickFence& point, Effort effort) {
  const bool done = has_passed(point, effort);
  check_up_to(point.tick);
  return done;
}

void Timeline::wait(const TickFence& point) {
  pass(point);
  check_up_to(point.tick);
}

void Timeline::wait(Tick tick) {
  if (const TickFence point = fence_for(tick); point.fence) wait(point);
}

void Timeline::poll_earlier_work() {
  if (idle()) return;
  try {
    HostWrites unused;
    const TickFence point = has_external_work() ? record(false, unused) : fence_for(submitted());
    if (point.fence) pass(point);
  } catch (const Failure& caught) {
    if (caught.code() == Code::cancelled && !failure.failed()) throw;
  }
}

void Timeline::wait_ignoring_errors(Tick tick) noexcept {
  const Uninterruptible scope;
  if (ignore_errors([&] { wait(tick); }) || reached(tick)) return;
  std::unique_lock lock(mutex_);
  // The application may have destroyed a queue that it lent.
  const std::shared_ptr<Queue> queue = closed_ && has_external_work() ? nullptr : queue_;
  const Tick last = submitted();
  lock.unlock();
  if (queue && ignore_errors([&] { queue->finish(); }) && !failure.queue_lost()) complete(last);
}

bool Timeline::peek(Tick tick) noexcept {
  ignore_errors([&] {
    if (is_for_all_work()) {
      const std::lock_guard lock(mutex_);
      if (!fences_.find(tick)) return;
    }
    const TickFence point = fence_for(tick);
    if (!point.fence || has_passed(point, Effort::peek)) return;
    std::unique_lock lock(mutex_);
    const bool is_orphan = closed_ && runs_late_;  // nobody else will ever ask for its work
    const TickFence oldest = fences_.oldest_if_full();
    lock.unlock();
    if (is_orphan) has_passed(point, Effort::push);
    if (oldest.fence) has_passed(oldest, Effort::peek);
  });
  return reached(tick);
}

std::shared_ptr<Queue> Timeline::checked_queue(Tick& submitted) {
  const std::lock_guard lock(mutex_);
  check();
  submitted = this->submitted();
  return queue_;
}

void Timeline::drain() {
  try {
    if (!idle()) {
      Tick tick = Tick::none;
      const std::shared_ptr<Queue> queue = checked_queue(tick);
      watching(Tick::never, [&] { queue->finish(); });
      complete(tick);
    }
  } catch (...) {
    wait_ignoring_errors(submitted());  // the caller may now free what a copy was to touch
    throw;
  }
  check();
}

void Timeline::flush() {
  Tick tick = Tick::none;
  const std::shared_ptr<Queue> queue = checked_queue(tick);
  watching(Tick::never, [&] { queue->flush(); });
  check();
}

}  // namespace mfy
