// A transfer in the background, as those who wait for it see it: its Request, its stream, and its allocations.
//
// The progress thread takes it through its phases, and drops none of its references: a last drop may wait, or call an
// owner. That is left to `let_go`, on a user's thread. Somebody always calls it: the Request, or, if that was dropped
// first, the stream that has taken the work over.
#pragma once

#include <list>

#include "base/wakeup.hpp"
#include "device/route.hpp"
#include "memory/allocation.hpp"

namespace mfy {

class BackgroundWork : public std::enable_shared_from_this<BackgroundWork> {
 public:
  enum class Phase {
    waiting,  // for the work before it on its stream
    running,
    submitted,  // only the device has work left
    finished,
  };

  BackgroundWork(const BackgroundWork&) = delete;
  BackgroundWork& operator=(const BackgroundWork&) = delete;
  virtual ~BackgroundWork() = default;

  Phase phase() const { return phase_; }
  /// Returns whether it has got that far by then.
  bool reaches(Phase phase, Clock::time_point deadline);
  /// The same, but it can be interrupted.
  bool await(Phase phase, Clock::time_point deadline = no_deadline);
  Size bytes_done() const { return bytes_done_.load(std::memory_order_acquire); }
  /// It stops as soon as it can, and fails with cancelled if anything is left undone.
  virtual void cancel() noexcept = 0;

  // These four are for a user's thread, once it has finished, and can be repeated.

  /// Drops its references.
  void let_go() noexcept;
  /// The program learns that it is over. Lets go, and returns its failure, which then counts as reported.
  std::optional<Failure> conclude() noexcept { return conclude(false); }
  /// The same, but it returns only a failure that nobody has been told of, and that nobody asked for.
  std::optional<Failure> conclude_unseen() noexcept { return conclude(true); }
  /// The same where there is no call to fail, and so only the standard error.
  void conclude_at_drop() noexcept;

  /// Its Request has gone. It is let go as soon as it has finished and a user's thread comes by.
  void abandon() noexcept;
  bool is_concluded() const { return is_concluded_; }
  /// Once it has finished.
  bool has_failed() const;
  bool has_failed_with(const Failure& failure) const;
  std::optional<Failure> failure() const;
  /// Other work will fail with it, and that is the one to be reported if nobody waits.
  void leave_failure_to_another();

  /// Waits for the open work that writes the allocation or, for one who `writes`, uses it. Reports a failure of work
  /// that was writing it.
  static void wait_for_those_on(Allocation& allocation, bool writes);
  /// Gives up a reference and returns true, unless it is the last but for those of open work. Then it waits for all
  /// that work, and has it let go. Its failures are left to its Requests.
  static bool release_or_end_those_on(Allocation& allocation) noexcept;
  /// Waits for the abandoned work that holds memory of `device`, and lets go of it. Returns whether there was any.
  static bool drain_abandoned(const Device& device);
  /// Finishes what can finish before static destructors free what it uses, and says what could not.
  static void settle_all_at_exit() noexcept;

 protected:
  /// `what` is "the copy of 16 bytes" or the like. `is_lasting`: its result outlives the process.
  BackgroundWork(std::string what, bool is_lasting) : what_(std::move(what)), is_lasting_(is_lasting) {}

  const std::string& what() const { return what_; }
  /// Keeps the allocation alive. Only before `open`.
  void hold(Allocation& allocation, bool writes) { held_.push_back({Ref(allocation), writes}); }
  /// Makes it known to its allocations. From here on it must be finished and concluded, even if this fails.
  void open();

  // For the progress thread.
  void note_progress(Size bytes, bool is_in_storage) noexcept;
  void enter(Phase phase) noexcept;
  void enter_finished(std::optional<Failure> failure) noexcept;

  /// Tells the observers that the program knows of its end. They may find a bug in it.
  virtual void tell_of_end(bool succeeded, bool holds_memory) = 0;
  /// Called once, under no lock.
  virtual void drop_references() noexcept = 0;

 private:
  struct Held {
    Ref<Allocation> allocation;
    bool writes;
  };

  std::optional<Failure> conclude(bool only_unseen) noexcept;
  void forget_uses() noexcept;
  void unlist() noexcept;

  const std::string what_;
  const bool is_lasting_;
  std::vector<Held> held_;
  bool is_listed_ = false;  // constant once another thread can see this
  std::atomic<Size> bytes_done_{0};
  std::atomic<bool> is_in_storage_{false};
  std::atomic<bool> is_concluded_{false};
  std::atomic<bool> has_let_go_{false};
  std::atomic<bool> is_reported_by_another_{false};

  mutable std::mutex mutex_;  // guards all below; only the checker's and the deferred list's are taken under it
  std::condition_variable changed_;
  std::atomic<Phase> phase_{Phase::waiting};
  std::atomic<bool> is_abandoned_{false};
  bool has_told_of_failure_ = false;
  std::optional<Failure> failure_;
};

/// The work whose Requests were dropped, and that a stream has taken over. Safe from any thread.
class AbandonedWork {
 public:
  using List = std::list<std::shared_ptr<BackgroundWork>>;

  /// Takes the entries of a list, so that a drop needs no memory and can lose no failure.
  void add(List& work) noexcept;
  /// Returns whether all of it has finished by then. Reports one failure that nobody has heard of.
  bool wait_until(Clock::time_point deadline) {
    return count_.load(std::memory_order_acquire) == 0 || wait_for_each(deadline, nullptr);
  }
  /// The same for a caller who is about to report its stream's failure, and so reports no other.
  void wait_after(const Failure& heard, Clock::time_point deadline) noexcept {
    ignore_errors([&] { wait_for_each(deadline, &heard); });
  }
  /// The last wait. Failures can only go to the standard error.
  void wait_at_last_drop() noexcept;

 private:
  bool wait_for_each(Clock::time_point deadline, const Failure* heard);

  std::atomic<Size> count_{0};
  std::mutex mutex_;  // guards the two below
  List list_;
  Size prune_at_ = 64;
};

}  // namespace mfy
