// A queue, with a count of the operations put on it and of those known to be done.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "backend/backend.hpp"
#include "base/spin_lock.hpp"
#include "core/followers.hpp"
#include "core/host_writes.hpp"

namespace mfy {

class Device;

/// A driver event that is done only when all operations up to `tick` are.
struct Mark {
  Size tick = 0;
  std::shared_ptr<Marker> marker;
};

/// When a queued operation is sent to the device. A caller who is about to wait spares the driver's thread a wake-up.
enum class Start { now, at_the_wait };

/// Timelines are never freed, and a recycled one counts on from where it was. So a timeline and a tick stay meaningful
/// for ever, and an allocation can remember them without holding a reference.
///
/// Operations record no driver event. One is recorded only when somebody needs to know about a tick.
///
/// It can fail in two ways. If an operation fails, such as a host function, the queue is sound: its ticks still
/// complete, and the failure passes to those who wait for its events. If the queue is lost, they may never complete.
class alignas(cache_line) Timeline {
 public:
  /// `exposed`: the application queues work of its own there. `runs_late`: see Description.
  static Timeline& open(const Device& device, std::shared_ptr<Queue> queue, bool exposed, bool runs_late);
  /// Gives work that runs by itself a moment to finish, before static destructors free what it uses.
  static void settle_all_at_exit() noexcept;

  /// No more work will come. Whatever is queued still runs. Waits only for an exposed queue that takes no mark.
  void close() noexcept;
  /// Takes a closed and finished timeline into use again with the same queue. Returns false if that is not safe.
  bool reopen() noexcept;
  /// Destroys the queue of a closed timeline and recycles it. From here on, all its ticks count as done, and its
  /// failure is forgotten: a broken timeline is recycled only when it has no events left.
  void recycle() noexcept;
  /// Waits for the queue, then lets go of it for good.
  void detach();

  const Device* device() const { return device_.load(std::memory_order_relaxed); }
  bool reached(Size tick) const { return completed_.load(std::memory_order_acquire) >= tick; }
  Size submitted() const { return submitted_.load(std::memory_order_acquire); }
  bool exposed() const { return exposed_.load(std::memory_order_relaxed); }
  /// Known to have no unfinished work, without asking the driver.
  bool idle() const { return reached(submitted()) && !exposed(); }

  /// It refuses work.
  bool broken() const { return broken_.load(std::memory_order_acquire); }
  /// It is broken, and its queue can no longer be asked about its ticks.
  bool lost() const { return lost_.load(std::memory_order_acquire); }
  /// An operation at or before `tick` has failed.
  bool has_failed_before(Size tick) const;
  /// Throws the failure that has stuck to this timeline, if any.
  void check() const {
    if (broken()) [[unlikely]] {
      throw_failure();
    }
  }
  /// Makes `failure` stick, as the fault of operation `tick`. Safe inside a driver's callback.
  void fail_at(Size tick, const Failure& failure) noexcept;
  /// For HostWork: runs `work`, whose failure is that of operation `tick`. A driver's queue would not report it.
  template <class Work>
  void run_as(Size tick, const Work& work) {
    try {
      work();
    } catch (...) {
      fail_at(tick, current_failure());
      throw SkipTheRest();
    }
  }
  /// Makes `failure` stick, as the fault of the queue.
  void lose(const Failure& failure) noexcept;

  /// Calls `enqueue(queue, tick)` as the next operation. `enqueue` must not wait.
  template <class Enqueue>
  void submit(Enqueue&& enqueue, Start when = Start::now) {
    std::shared_ptr<Queue> queue;
    {
      const std::lock_guard lock(mutex_);
      check();
      queue = queue_;
      enqueue(*queue, next_tick());
    }
    if (when == Start::now) start(*queue);
  }

  /// Only inside `submit`: the operation writes this host memory.
  void note_host_write(Range range, Size tick);
  /// Waits for queued work that may write into `range`.
  void wait_for_writes_to(Range range);

  /// Orders later operations after `mark` of `other`, on the device if it can be, else by waiting here.
  /// They fail if an operation before the mark does.
  void follow(Timeline& other, const Mark& mark, const HostWrites& writes);
  /// The same for the sake of memory that both use: they go on whatever becomes of the other's operations.
  void keep_behind(Timeline& other, Size tick);

  /// Records a driver event now. `writes` receives what is still to be written before it.
  Mark record(bool timed, HostWrites& writes);

  /// Hands out the driver's queue. From then on the timeline is never presumed idle.
  void* expose();
  /// A tick that stands after whatever the application has queued since operation `since`.
  Size tick_after_native_work(Size since) noexcept;

  /// These report a failure, and make it stick.
  bool poll(const Mark& mark, Effort effort);
  void wait(const Mark& mark);
  void wait(Size tick);
  void drain();  // outlasts the work even if it fails
  void flush();
  /// For one who is about to let go of memory: waits for `tick` even if the timeline is broken, since a queue may run
  /// on after a failure, or if no driver event can be had.
  void outlast(Size tick) noexcept;
  /// Runs `work`, which queues operations on memory that a failed call hands back to its caller. If it throws, this
  /// outlasts whatever it has queued.
  template <class Work>
  decltype(auto) outlasting_on_failure(Work&& work) {
    const Size before = submitted();
    try {
      return work();
    } catch (...) {
      if (submitted() != before) outlast(submitted());
      throw;
    }
  }
  /// Asks the driver about `tick`. Neither waits nor fails.
  bool peek(Size tick) noexcept;

  std::atomic<Size> events{0};  // the live ones

 private:
  Size next_tick();
  /// The earliest mark at or after `tick`, recorded now if there is none; no marker if the tick is done.
  Mark cover(Size tick);
  Mark add_mark(Size tick, bool timed);
  void complete(Size tick);
  void start(Queue& queue) noexcept;
  std::shared_ptr<Queue> checked_queue(Size& submitted);
  template <class Ask>
  void watching(Size tick, Ask&& ask);
  /// As poll and wait, but they report only that the queue is lost.
  bool has_passed(const Mark& mark, Effort effort);
  void pass(const Mark& mark);
  /// Only inside `submit`. Returns false if the queue cannot wait for that mark.
  bool hold_for(Queue& queue, const Timeline& other, const Mark& mark);
  void add_follower(Size awaited, Timeline& follower, Size tick);
  void forget_failure() noexcept;
  void check_up_to(Size tick) const;
  [[noreturn]] void throw_failure() const;

  std::atomic<Size> submitted_{0};
  std::atomic<Size> completed_{0};
  std::atomic<Size> last_host_write_{0};
  std::atomic<bool> exposed_{false};
  std::atomic<bool> broken_{false};
  std::atomic<bool> lost_{false};
  std::atomic<bool> runs_late_{false};
  std::atomic<const Device*> device_{nullptr};

  std::mutex mutex_;  // guards the members down to the next lock, and orders calls into the queue; never held in a wait
  std::shared_ptr<Queue> queue_;
  bool closed_ = true;
  Size opened_at_ = 0;
  std::deque<Mark> marks_;
  std::vector<std::pair<const Timeline*, Size>> followed_;  // the latest tick of others that this one is ordered after
  HostWrites host_writes_;

  mutable SpinLock failure_lock_;  // guards the three below
  std::optional<Failure> failure_;
  Size failed_tick_ = unlimited;
  Followers followers_;
};

}  // namespace mfy
