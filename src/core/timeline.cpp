#include "core/timeline.hpp"

#include <algorithm>
#include <thread>

#include "base/process.hpp"

namespace mfy {
namespace {

// Bounds the driver events of a stream that is never synchronised. Without a mark, a wait takes a later one.
constexpr Size most_marks = 64;
constexpr std::chrono::seconds exit_patience{2};

struct AllTimelines {
  std::mutex mutex;  // guards both lists
  std::vector<Timeline*> all;
  std::vector<Timeline*> unused;  // has room for all
};

}  // namespace

Timeline& Timeline::open(const Device& device, std::shared_ptr<Queue> queue, bool exposed, bool runs_late) {
  auto& timelines = per_process<AllTimelines>();
  Timeline* timeline = nullptr;
  {
    const std::lock_guard lock(timelines.mutex);
    if (timelines.unused.empty()) {
      auto fresh = std::make_unique<Timeline>();
      timelines.unused.reserve(timelines.all.size() + 1);
      timelines.all.push_back(fresh.get());
      timelines.unused.push_back(fresh.release());
    }
    timeline = timelines.unused.back();
    timelines.unused.pop_back();
  }
  const std::lock_guard lock(timeline->mutex_);
  timeline->device_ = &device;
  timeline->queue_ = std::move(queue);
  timeline->exposed_ = exposed;
  timeline->runs_late_ = runs_late;
  timeline->closed_ = false;
  timeline->opened_at_ = timeline->submitted();
  return *timeline;
}

void Timeline::settle_all_at_exit() noexcept {
  attempt([] {
    auto& timelines = per_process<AllTimelines>();
    std::unique_lock lock(timelines.mutex);
    const std::vector<Timeline*> all = timelines.all;
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + exit_patience;
    for (Timeline* timeline : all) {
      const Size tick = timeline->submitted();
      while (!timeline->runs_late_ && !timeline->peek(tick) && !timeline->lost() &&
             std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }
  });
}

void Timeline::close() noexcept {
  std::shared_ptr<Queue> queue;
  bool marked = false;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (idle() || !queue_) return;
    queue = queue_;
    // This mark answers for every tick, so the application may destroy a queue that it lent.
    marked = !lost() && attempt([&] { add_mark(next_tick(), false); });
  }
  if (marked || !exposed()) {
    attempt([&] { watching(unlimited, [&] { queue->flush(); }); });
  } else if (attempt([&] { queue->finish(); }) && !lost()) {  // the last chance to ask
    complete(submitted());
  } else {
    // Wording it takes memory, which may be what is missing.
    const auto refuse = [] { fail(Code::misuse, "a stream was dropped while its native queue could not be used"); };
    if (const std::optional<Failure> failure = failure_of(refuse)) lose(*failure);
  }
}

bool Timeline::reopen() noexcept {
  const std::lock_guard lock(mutex_);
  if (broken_ || !idle()) return false;
  closed_ = false;
  opened_at_ = submitted();
  return true;
}

void Timeline::recycle() noexcept {
  std::shared_ptr<Queue> queue;
  {
    const std::lock_guard lock(mutex_);
    queue = std::move(queue_);
    marks_.clear();
    followed_.clear();
    device_ = nullptr;
    complete(submitted());
  }
  queue.reset();
  forget_failure();
  auto& timelines = per_process<AllTimelines>();
  const std::lock_guard lock(timelines.mutex);
  timelines.unused.push_back(this);
}

void Timeline::detach() {
  std::optional<Failure> failure;
  try {
    drain();
  } catch (const Failure& caught) {
    if (!broken_) throw;
    failure = caught;
  }
  lose({Code::misuse, "this stream has been detached from its queue"});
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    marks_.clear();
    if (!queue_) return;  // it was detached before, and has told what it had to
    queue_.reset();
  }
  if (failure) throw Failure(*failure);
}

/// A driver that fails a wait or a poll reports on queued work, so the failure sticks. A refusal to touch the queue at
/// this moment (misuse) does not, unless the work itself has made it stick.
template <class Ask>
void Timeline::watching(Size tick, Ask&& ask) {
  try {
    ask();
  } catch (const Failure& failure) {
    if (failure.code() != Code::misuse && !reached(tick)) lose(failure);
    throw;
  }
}

Size Timeline::next_tick() {
  const Size tick = submitted() + 1;
  submitted_.store(tick, std::memory_order_release);
  return tick;
}

void Timeline::complete(Size tick) {
  Size seen = completed_.load(std::memory_order_relaxed);
  while (seen < tick && !completed_.compare_exchange_weak(seen, tick, std::memory_order_acq_rel)) {
  }
}

void Timeline::start(Queue& queue) noexcept {
  attempt([&] { watching(unlimited, [&] { queue.start(); }); });
}

Mark Timeline::add_mark(Size tick, bool timed) {
  while (!marks_.empty() && reached(marks_.front().tick)) marks_.pop_front();
  // The oldest stays, or a stream that is further behind than all its marks would never be known to advance.
  if (marks_.size() >= most_marks) marks_.erase(marks_.begin() + 1);
  return marks_.emplace_back(Mark{tick, queue_->mark(timed)});
}

Mark Timeline::cover(Size tick) {
  if (reached(tick)) return {};
  const std::lock_guard lock(mutex_);
  if (reached(tick)) return {};
  const auto found = std::find_if(marks_.begin(), marks_.end(), [=](const Mark& mark) { return mark.tick >= tick; });
  if (found != marks_.end()) return *found;
  if (lost()) throw_failure();
  return add_mark(submitted(), false);
}

Mark Timeline::record(bool timed, HostWrites& writes) {
  const std::lock_guard lock(mutex_);
  check();
  host_writes_.for_each_after(completed_, [&](Range range) { writes.add(range, 1, 0); });
  if (exposed()) writes.add(HostWrites::anywhere, 1, 0);
  // A timed mark is itself work, and on an exposed queue there may be work that was never counted.
  return add_mark(timed || exposed() ? next_tick() : submitted(), timed);
}

void Timeline::note_host_write(Range range, Size tick) {
  host_writes_.add(range, tick, completed_);
  last_host_write_.store(tick, std::memory_order_release);
}

void Timeline::wait_for_writes_to(Range range) {
  if (exposed()) return drain();
  if (reached(last_host_write_.load(std::memory_order_acquire))) return;
  std::unique_lock lock(mutex_);
  const Size tick = host_writes_.last_write_to(range);
  lock.unlock();
  wait(tick);
}

bool Timeline::hold_for(Queue& queue, const Timeline& other, const Mark& mark) {
  auto known = std::find_if(followed_.begin(), followed_.end(), [&](const auto& f) { return f.first == &other; });
  if (known == followed_.end()) known = followed_.emplace(known, &other, 0);
  if (known->second < mark.tick && !queue.wait(mark.marker)) return false;
  known->second = std::max(known->second, mark.tick);
  return true;
}

void Timeline::follow(Timeline& other, const Mark& mark, const HostWrites& writes) {
  check();
  if (&other == this) return;
  const bool is_done = other.reached(mark.tick);  // asked first: what is done has told of its failure
  other.check_up_to(mark.tick);
  if (is_done) return;
  bool on_device = false;
  submit([&](Queue& queue, Size tick) {
    on_device = hold_for(queue, other, mark);
    if (!on_device) return;
    other.add_follower(mark.tick, *this, tick);
    writes.for_each_after(0, [&](Range range) { note_host_write(range, tick); });
  });
  if (!on_device) other.wait(mark);
}

void Timeline::keep_behind(Timeline& other, Size tick) {
  if (&other == this || other.reached(tick)) return;
  const auto is_enough = [&](const auto& known) { return known.first == &other && known.second >= tick; };
  if (const std::lock_guard lock(mutex_); std::any_of(followed_.begin(), followed_.end(), is_enough)) return;
  const Mark mark = other.cover(tick);
  if (!mark.marker) return;
  bool on_device = false;
  submit([&](Queue& queue, Size) { on_device = hold_for(queue, other, mark); });
  if (!on_device) other.pass(mark);
}

void* Timeline::expose() {
  const std::lock_guard lock(mutex_);
  check();
  exposed_ = true;
  return queue_->native();
}

Size Timeline::tick_after_native_work(Size since) noexcept {
  const std::lock_guard lock(mutex_);
  if (since <= opened_at_) return since;  // an earlier stream's, which has finished
  return closed_ ? submitted() : next_tick();
}

bool Timeline::has_passed(const Mark& mark, Effort effort) {
  bool done = reached(mark.tick);
  if (!done) watching(mark.tick, [&] { done = mark.marker->done(effort); });
  if (done) complete(mark.tick);
  return done;
}

void Timeline::pass(const Mark& mark) {
  if (!reached(mark.tick)) watching(mark.tick, [&] { mark.marker->wait(); });
  complete(mark.tick);
}

bool Timeline::poll(const Mark& mark, Effort effort) {
  const bool done = has_passed(mark, effort);
  check_up_to(mark.tick);
  return done;
}

void Timeline::wait(const Mark& mark) {
  pass(mark);
  check_up_to(mark.tick);
}

void Timeline::wait(Size tick) {
  if (const Mark mark = cover(tick); mark.marker) wait(mark);
}

void Timeline::outlast(Size tick) noexcept {
  if (attempt([&] { wait(tick); }) || reached(tick)) return;
  std::unique_lock lock(mutex_);
  // The application may have destroyed a queue that it lent.
  const std::shared_ptr<Queue> queue = closed_ && exposed() ? nullptr : queue_;
  const Size last = submitted();
  lock.unlock();
  if (queue && attempt([&] { queue->finish(); }) && !lost()) complete(last);
}

bool Timeline::peek(Size tick) noexcept {
  attempt([&] {
    const Mark mark = cover(tick);
    if (!mark.marker || has_passed(mark, Effort::peek)) return;
    std::unique_lock lock(mutex_);
    const bool is_orphan = closed_ && runs_late_;  // nobody else will ever ask for its work
    const Mark oldest = marks_.size() >= most_marks ? marks_.front() : Mark{};
    lock.unlock();
    if (is_orphan) has_passed(mark, Effort::push);
    if (oldest.marker) has_passed(oldest, Effort::peek);
  });
  return reached(tick);
}

std::shared_ptr<Queue> Timeline::checked_queue(Size& submitted) {
  const std::lock_guard lock(mutex_);
  check();
  submitted = this->submitted();
  return queue_;
}

void Timeline::drain() {
  try {
    if (!idle()) {
      Size tick = 0;
      const std::shared_ptr<Queue> queue = checked_queue(tick);
      watching(unlimited, [&] { queue->finish(); });
      complete(tick);
    }
  } catch (...) {
    outlast(submitted());  // the caller may now free what a copy was to touch
    throw;
  }
  check();
}

void Timeline::flush() {
  Size tick = 0;
  const std::shared_ptr<Queue> queue = checked_queue(tick);
  watching(unlimited, [&] { queue->flush(); });
  check();
}

}  // namespace mfy
