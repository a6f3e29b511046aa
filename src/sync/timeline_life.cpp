// The members of Timeline that open, close and recycle it.
#include <bit>
#include <thread>

#include "base/os/process.hpp"
#include "sync/timeline.hpp"

namespace mfy {
namespace {

constexpr std::chrono::seconds exit_patience{2};
constexpr const char* detached = "this stream has been detached from its queue";

struct AllTimelines {
  std::mutex mutex;  // guards both lists
  std::vector<Timeline*> all;
  std::vector<Timeline*> unused;  // has room for all
};

std::vector<Timeline*> all_timelines() {
  auto& timelines = per_process<AllTimelines>();
  const std::lock_guard lock(timelines.mutex);
  return timelines.all;
}

}  // namespace

Timeline& Timeline::open(const Device& device, std::shared_ptr<Queue> queue, bool is_adopted, bool runs_late) {
  return open_for(&device, std::move(queue), is_adopted, runs_late);
}

Timeline& Timeline::open_for_all_work(std::shared_ptr<Queue> queue) {
  return open_for(nullptr, std::move(queue), false, true);
}

Timeline& Timeline::open_for(const Device* device, std::shared_ptr<Queue> queue, bool is_adopted, bool runs_late) {
  auto& timelines = per_process<AllTimelines>();
  Timeline* timeline = nullptr;
  {
    const std::lock_guard lock(timelines.mutex);
    if (timelines.unused.empty()) {
      auto fresh = std::make_unique<Timeline>();
      timelines.unused.reserve(std::bit_ceil(timelines.all.size() + 1));
      timelines.all.push_back(fresh.get());
      timelines.unused.push_back(fresh.release());
    }
    timeline = timelines.unused.back();
    timelines.unused.pop_back();
  }
  const std::lock_guard lock(timeline->mutex_);
  timeline->device_ = device;
  timeline->is_for_all_work_ = device == nullptr;
  timeline->queue_ = std::move(queue);
  timeline->external_users_ = is_adopted ? handed_out : 0;
  timeline->runs_late_ = runs_late;
  timeline->closed_ = false;
  timeline->opened_at_ = timeline->submitted();
  return *timeline;
}

void Timeline::must_run_before_exit(Tick tick) noexcept {
  for (Tick seen = must_run_; seen < tick && !must_run_.compare_exchange_weak(seen, tick);) {
  }
}

bool Timeline::is_open_since(Tick tick) {
  const std::lock_guard lock(mutex_);
  return !closed_ && tick > opened_at_;
}

void Timeline::finish_all_at_exit() {
  // A poll runs all that can run on a device that runs late. What it leaves stands behind a hold that nobody will end.
  const Clock::time_point patience_ends = deadline_after(exit_patience);
  for (Timeline* timeline : all_timelines()) {
    const Tick tick = timeline->must_run_.exchange(Tick::none);
    const auto is_over = [&] {
      bool is_done = true;
      ignore_errors([&] {
        const TickFence point = timeline->fence_for(tick);
        is_done = !point.fence || timeline->has_passed(point, Effort::push);
      });
      return is_done;
    };
    poll_until(is_over, timeline->runs_late_ ? patience_ends : no_deadline);
  }
}

void Timeline::settle_all_at_exit() noexcept {
  ignore_errors([] {
    const auto deadline = std::chrono::steady_clock::now() + exit_patience;
    for (Timeline* timeline : all_timelines()) {
      const Tick tick = timeline->submitted();
      while (!timeline->runs_late_ && !timeline->peek(tick) && !timeline->failure.queue_lost() &&
             std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }
  });
}

void Timeline::close() noexcept {
  std::shared_ptr<Queue> queue;
  bool has_fence = false;
  {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (idle() || !queue_) return;
    queue = queue_;
    // This fence answers for every tick, so the application may destroy a queue that it lent.
    has_fence =
        !failure.queue_lost() && queue->fences_outlive_it() && ignore_errors([&] { add_fence(next_tick(), false); });
  }
  if (has_fence || !has_external_work()) {
    ignore_errors([&] { watching(Tick::never, [&] { queue->flush(); }); });
  } else if (ignore_errors([&] { queue->finish(); }) && !failure.queue_lost()) {  // the last chance to ask
    complete(submitted());
  } else {
    // Wording it takes memory, which may be what is missing.
    const auto refuse = [] { fail(Code::misuse, "a stream was dropped while its native queue could not be used"); };
    if (const std::optional<Failure> found = failure_of(refuse)) failure.lose_queue(*found);
  }
}

bool Timeline::reopen() noexcept {
  const std::lock_guard lock(mutex_);
  if (failure.failed() || !idle()) return false;
  closed_ = false;
  opened_at_ = submitted();
  return true;
}

void Timeline::recycle() noexcept {
  std::shared_ptr<Queue> queue;
  {
    const std::lock_guard lock(mutex_);
    queue = std::move(queue_);
    fences_.clear();
    awaited_.clear();
    device_ = nullptr;
    complete(submitted());
  }
  queue.reset();
  failure.clear(submitted());
  auto& timelines = per_process<AllTimelines>();
  const std::lock_guard lock(timelines.mutex);
  timelines.unused.push_back(this);
}

void Timeline::write_off(const Failure& fault) noexcept {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Queue> queue = queue_;
  const Tick last = submitted();
  lock.unlock();
  if (reached(last) || !failure.queue_lost() || !queue->has_stopped()) return;
  failure.fail_at(after(completed()), fault);
  complete(last);
}

void Timeline::refuse_detached() { fail(Code::misuse, detached); }

void Timeline::detach() {
  const Failure for_good(Code::misuse, detached);
  {
    const std::lock_guard lock(mutex_);
    ++detachers_;
  }
  const std::optional<Failure> found = failure_of([this] {
    await_earlier_work();
    drain();
  });
  {
    const std::lock_guard lock(mutex_);
    --detachers_;
    if (found && !failure.failed()) throw Failure(*found);  // the queue cannot be waited for just now
    failure.lose_queue(for_good);
    failure.dismiss();
    closed_ = true;
    fences_.clear();
    if (!queue_) return;  // it was detached before, and has told what it had to
    queue_.reset();
  }
  if (found) throw Failure(*found);
}

}  // namespace mfy
