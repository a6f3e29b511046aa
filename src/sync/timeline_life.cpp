// The members of Timeline that open, close and recycle it.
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

}  // namespace

Timeline& Timeline::open(const Device& device, std::shared_ptr<Queue> queue, bool is_adopted, bool runs_late) {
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
  timeline->external_users_ = is_adopted ? handed_out : 0;
  timeline->runs_late_ = runs_late;
  timeline->closed_ = false;
  timeline->opened_at_ = timeline->submitted();
  return *timeline;
}

void Timeline::settle_all_at_exit() noexcept {
  ignore_errors([] {
    auto& timelines = per_process<AllTimelines>();
    std::unique_lock lock(timelines.mutex);
    const std::vector<Timeline*> all = timelines.all;
    lock.unlock();
    const auto deadline = std::chrono::steady_clock::now() + exit_patience;
    for (Timeline* timeline : all) {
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
    has_fence = !failure.queue_lost() && ignore_errors([&] { add_fence(next_tick(), false); });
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
  failure.clear();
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
  const std::optional<Failure> found = failure_of([this] { drain(); });
  {
    const std::lock_guard lock(mutex_);
    --detachers_;
    if (found && !failure.failed()) throw Failure(*found);  // the queue cannot be waited for just now
    failure.lose_queue(for_good);
    closed_ = true;
    fences_.clear();
    if (!queue_) return;  // it was detached before, and has told what it had to
    queue_.reset();
  }
  if (found) throw Failure(*found);
}

}  // namespace mfy
