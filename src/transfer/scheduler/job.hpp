// The scheduler's unit of work: takes spans from their sources, and sees each through its steps.
//
// Follow a pageable upload. The job leases bytes of the staging ring and asks its source for a span over them, which
// has two steps: tasks that copy into the lease, and a command that copies it to the device. The tasks go into the
// job's queue, where workers find them. Before those run out, the job opens the next span. When a span's last task has
// ended, the job submits its command and gives the lease back, marked with the command's tick. So the threads never
// wait for each other, and the link is fed while they copy. A download has the two steps the other way round, a file
// has tasks for the I/O threads, and a relay between two devices has two commands.
//
// One thread drives a job: it alone calls the driver, and takes tasks too when it has nothing to submit. That is the
// caller of a blocking transfer (`run_job`), or the progress thread.
#pragma once

#include <list>

#include "transfer/scheduler/span.hpp"

namespace mfy {

/// Not thread-safe. Its members do not throw: a failure stops the job, and is kept. It must have finished before it is
/// destroyed, unless it never opened a span.
class Job {
 public:
  /// In the background a span lasts until the device has finished with it. Otherwise it ends when its last command is
  /// queued, as the caller's stream orders what follows.
  explicit Job(bool in_background);

  /// Its spans come after those of the sources before it. May throw.
  void add(std::unique_ptr<SpanSource> spans);

  // Each of these four returns whether it got anywhere. None waits.

  /// Begins the steps whose turn has come, and ends the spans that have none left.
  bool advance() noexcept;
  /// `may_use_pages`: if the ring has nothing for it, the job goes on with one small span of pageable memory.
  bool open_span(bool may_use_pages) noexcept;
  /// Runs one task here. In the background, a file's only if there is no I/O thread.
  bool run_task() noexcept;
  /// Asks the driver about the oldest command, if the job could use the answer.
  bool poll() noexcept;
  /// Blocks until `advance` or `open_span` may get somewhere. `seen` is batch_finished()'s epoch from before they
  /// failed to.
  void wait(Size seen) noexcept;

  /// No more steps begin. The job finishes when those under way have ended.
  void stop(const Failure& failure) noexcept;
  /// The same, unless every step has begun already: then nothing would be left undone.
  void cancel(const Failure& failure) noexcept;

  bool finished() const { return spans_.empty() && (failure_ || is_exhausted()); }
  /// All that is left is commands that have been queued.
  bool is_submitted() const;
  /// Whether it will hear of news only by polling.
  bool waits_for_device() const;
  bool holds_staging() const { return staging_held_ != 0; }
  bool is_in_storage() const;
  Size bytes_done() const { return bytes_done_; }
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  struct OpenSpan {
    StagingLease lease;
    std::unique_ptr<Pages> pages;  // in place of a lease
    Size staging_bytes = 0;
    Span span;
    Size step = 0;
    // One of the two is set while that step is under way.
    std::optional<TaskBatch> batch;
    Timeline* timeline = nullptr;
    Tick tick = Tick::none;

    bool is_in_last_step() const { return step + 1 == span.steps.size() && (batch || timeline); }
  };

  bool is_exhausted() const { return next_source_ == sources_.size(); }
  TaskQueue& queue_for(Workers workers) { return workers == Workers::cpu ? cpu_tasks_ : io_tasks_; }
  bool wants_span() const;
  bool take_staging(OpenSpan& open, SpanSource& spans, bool may_use_pages);
  void begin_step(OpenSpan& open) noexcept;
  bool has_ended_step(OpenSpan& open) noexcept;
  OpenSpan* oldest_on_device();
  void give_up_on(OpenSpan& open, const Failure& failure) noexcept;

  const bool in_background_;
  std::vector<std::unique_ptr<SpanSource>> sources_;
  Size next_source_ = 0;
  TaskQueue cpu_tasks_;
  TaskQueue io_tasks_;
  std::list<OpenSpan> spans_;  // oldest first
  Size staging_held_ = 0;
  Size bytes_done_ = 0;
  bool lacks_staging_ = false;  // and nothing has happened since it asked
  std::optional<Failure> failure_;
};

/// Drives a job on this thread, and throws its failure. `on_progress(bytes)` is told of the spans as they end, and may
/// throw to stop it.
void run_job(std::unique_ptr<SpanSource> spans, const std::function<void(Size)>& on_progress = {});

}  // namespace mfy
