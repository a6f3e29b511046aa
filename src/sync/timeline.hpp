// A driver's queue, with a count of the operations put on it and of those known to be done.
//
// Follow one copy. `submit` gives it the next tick, say 7, and hands its commands to the queue. The allocations that it
// uses remember "tick 7 of this timeline", and that is all: no driver event is recorded, and nobody holds a reference.
// Later somebody needs to know, perhaps a pool that wants to reuse a block. Only then is a fence recorded on the queue.
// Once that fence is seen to be done, the count of completed operations moves up to its tick, and from there on
// `reached(7)` is one load. Timelines are never freed, and a recycled one counts on, so a tick means the same for ever.
//
//   State               Takes work  Its ticks complete  How it gets there
//   open                yes         yes                 `open`, `reopen`
//   closed              no          yes                 `close`: its stream was dropped
//   failed              no          yes                 an operation failed, such as a host function
//   queue lost          no          perhaps never       the driver reported a fault; `detach`
//   recycled            no          all have            `recycle`
//
// An open timeline may also have external work: the application has its native queue, and puts work there that nobody
// counts. It is then never presumed idle.
#pragma once

#include <map>
#include <mutex>

#include "base/interrupt.hpp"
#include "sync/failure_state.hpp"
#include "sync/fence_log.hpp"
#include "sync/host_writes.hpp"

namespace mfy {

class Device;

/// When a queued operation is sent to the device. A caller who is about to wait spares the driver's thread a wake-up.
enum class Start { now, at_the_wait };

class alignas(cache_line) Timeline {
 public:
  // Its life, in timeline_life.cpp.

  /// `is_adopted`: the queue is the application's. `runs_late`: see Description.
  static Timeline& open(const Device& device, std::shared_ptr<Queue> queue, bool is_adopted, bool runs_late);
  /// One that stands for all the work that anybody has given a device. A fence there waits for every stream, so `peek`
  /// records none, and no stream is ever made to follow it.
  static Timeline& open_for_all_work(std::shared_ptr<Queue> queue);
  /// Waits for the operations that must run before exit. It can be interrupted.
  static void finish_all_at_exit();
  /// Gives other work that runs by itself a moment to finish, before static destructors free what it uses.
  static void settle_all_at_exit() noexcept;
  /// The operations up to `tick` have effects that outlast the process.
  void must_run_before_exit(Tick tick) noexcept;
  /// Whether the stream that had operation `tick` still takes work.
  bool is_open_since(Tick tick);
  /// No more work will come. Whatever is queued still runs. Waits only for a queue with external work and no fence.
  void close() noexcept;
  /// Takes a closed and finished timeline into use again with the same queue. Returns false if that is not safe.
  bool reopen() noexcept;
  /// Destroys the queue of a closed timeline and recycles it. From here on, all its ticks count as done, and its
  /// failure no longer sticks: a failed timeline is recycled only when it has no events left.
  void recycle() noexcept;
  /// Waits for the queue, then lets go of it for good. Work that comes meanwhile is refused.
  void detach();
  /// For a lost queue that only memferry has used. If that is certain to have stopped, its remaining ticks count as
  /// failed and as done, so that their memory comes back.
  void write_off(const Failure& fault) noexcept;

  // What is known without asking the driver.

  const Device* device() const { return device_.load(std::memory_order_relaxed); }
  Tick submitted() const { return submitted_.load(std::memory_order_acquire); }
  Tick completed() const { return completed_.load(std::memory_order_acquire); }
  bool reached(Tick tick) const { return completed() >= tick; }
  bool has_external_work() const { return external_users_.load(std::memory_order_relaxed) != 0; }
  bool is_for_all_work() const { return is_for_all_work_.load(std::memory_order_relaxed); }
  bool idle() const { return reached(submitted()) && !has_external_work(); }
  /// Throws the failure that has stuck to this timeline, if any.
  void check() const {
    if (failure.failed()) [[unlikely]] {
      failure.raise();
    }
  }

  /// Calls `enqueue(queue, tick)` as the next operation. `enqueue` must not wait.
  template <class Enqueue>
  void submit(Enqueue&& enqueue, Start when = Start::now) {
    std::shared_ptr<Queue> queue;
    {
      const std::lock_guard lock(mutex_);
      check();
      if (detachers_ != 0) refuse_detached();
      queue = queue_;
      enqueue(*queue, next_tick());
    }
    if (when == Start::now) start(*queue);
  }

  // Order with other timelines, the host and the application's own work, in timeline_order.cpp.

  /// Only inside `submit`: the operation writes this host memory.
  void note_host_write(Range range, Tick tick);
  /// Waits for queued work that may write into `range`. `only_ours`: external work is known not to.
  void wait_for_writes_to(Range range, bool only_ours);
  /// Records a fence now, for an event. `writes` receives what is still to be written before it.
  TickFence record(bool timed, HostWrites& writes);
  /// Orders later operations after `point` of `other`, on the device if it can be, else by waiting here.
  /// They fail if an operation before that point does.
  void wait_event(Timeline& other, const TickFence& point, const HostWrites& writes);
  /// The same for the sake of memory that both use: they go on whatever becomes of the other's operations.
  void wait_for_reuse(Timeline& other, Tick tick);
  /// Hands out the driver's queue, for external work: for good, or until the matching call of the next.
  void* begin_external_work(bool for_good);
  /// What the application has queued meanwhile counts as one operation.
  void end_external_work();
  /// A tick that stands after whatever the application has queued since operation `since`.
  Tick tick_after_native_work(Tick since) noexcept;

  // Waits and polls, in timeline.cpp. They report a failure, and make it stick. `wait` can be interrupted.

  /// The earliest fence at or after `tick`, recorded now if there is none; no fence if the tick is done.
  TickFence fence_for(Tick tick);
  bool poll(const TickFence& point, Effort effort);
  void wait(const TickFence& point);
  void wait(Tick tick);
  /// As poll and wait, but they report only that the queue is lost.
  bool has_passed(const TickFence& point, Effort effort);
  void pass(const TickFence& point);
  void drain();  // waits for the work even if it fails, and cannot be interrupted
  /// The part of a later `drain` that can be interrupted, for a call that has queued nothing on its caller's memory
  /// yet. It does nothing on other threads, and leaves any failure to that drain.
  void await_earlier_work() {
    if (waits_by_polling()) [[unlikely]] {
      poll_earlier_work();
    }
  }
  void flush();
  /// Asks the driver about `tick`. Neither waits nor fails.
  bool peek(Tick tick) noexcept;
  /// For one who is about to let go of memory: waits for `tick` even if the timeline has failed, since a queue may run
  /// on after a failure, or if no driver event can be had.
  void wait_ignoring_errors(Tick tick) noexcept;
  /// Runs `work`, which queues operations on memory that a failed call hands back to its caller. If it throws, this
  /// waits for whatever it has queued.
  template <class Work>
  decltype(auto) waiting_on_failure(Work&& work) {
    const Tick before = submitted();
    try {
      return work();
    } catch (...) {
      if (submitted() != before) wait_ignoring_errors(submitted());
      throw;
    }
  }

  FailureState failure;
  std::atomic<Size> events{0};         // the live ones
  std::atomic<Size> bytes_dropped{0};  // under native work, since somebody last set this to zero

 private:
  static constexpr Size handed_out = Size{1} << 63;  // among the external users, the one who never leaves

  [[noreturn]] static void refuse_detached();
  static Timeline& open_for(const Device* device, std::shared_ptr<Queue> queue, bool is_adopted, bool runs_late);
  void poll_earlier_work();
  Tick next_tick();
  TickFence add_fence(Tick tick, bool timed) { return fences_.record(*queue_, tick, timed, completed()); }
  void complete(Tick tick);
  void start(Queue& queue) noexcept;
  std::shared_ptr<Queue> checked_queue(Tick& submitted);
  /// A driver that fails a wait or a poll reports on queued work, so the failure sticks. A refusal to touch the queue
  /// at this moment (misuse) does not, unless the work itself has made it stick.
  template <class Ask>
  void watching(Tick tick, Ask&& ask) {
    try {
      ask();
    } catch (const Failure& caught) {
      if (caught.code() == Code::misuse || reached(tick)) throw;
      if (!failure.failed()) report_at_exit_unless_heard(caught);
      failure.lose_queue(caught);
      throw;
    }
  }
  /// Only inside `submit`. Returns false if the queue cannot wait for that fence.
  bool hold_for(Queue& queue, const Timeline& other, const TickFence& point);
  void check_up_to(Tick tick) const;

  std::atomic<Tick> submitted_{Tick::none};
  std::atomic<Tick> completed_{Tick::none};
  std::atomic<Tick> last_host_write_{Tick::none};
  std::atomic<Size> external_users_{0};
  std::atomic<Tick> must_run_{Tick::none};
  std::atomic<bool> runs_late_{false};
  std::atomic<bool> is_for_all_work_{false};
  std::atomic<const Device*> device_{nullptr};

  std::mutex mutex_;  // guards all below, and orders calls into the queue; never held in a wait
  std::shared_ptr<Queue> queue_;
  bool closed_ = true;
  Size detachers_ = 0;  // threads that are waiting in `detach`
  Tick opened_at_ = Tick::none;
  FenceLog fences_;
  std::map<const Timeline*, Tick> awaited_;  // the latest tick of others that this one is ordered after
  HostWrites host_writes_;
};

}  // namespace mfy
