// The process's worker threads. Each job has a queue of tasks, and a worker takes one task from each queue in turn.
// There is no barrier: a job adds batches while its earlier ones run, and its own thread takes tasks too.
//
// Reads of cached files are copies, and more threads than CPUs only push each other's bytes out of the cache. Reads
// that wait for storage need many under way. So a queue of I/O has a width, which grows while its tasks sleep, and else
// shrinks to the CPUs.
#pragma once

#include <type_traits>

#include "base/failure.hpp"
#include "base/wakeup.hpp"

namespace mfy {

/// Copies have no more threads than there are CPUs. I/O has threads of its own, so slow storage starves no copy.
enum class Workers { cpu, io };

/// Caps the threads that work on copies, a caller included, or those that read and write files. Zero is the default.
void set_thread_limit(Workers workers, Size threads);

/// The threads that copies may use now: the limit, or the process's CPUs if those are fewer.
unsigned usable_threads();

/// Is notified whenever a worker has finished a batch.
Wakeup& batch_finished();

/// Calls of `body(i)`, for each i below a count. It must stay where it is until it has finished.
class TaskBatch {
 public:
  /// More than `widest` at once are of no use, even while they sleep.
  template <class Body>
  TaskBatch(Size count, Body& body, Size widest = unlimited)
      : body_([](const void* given, Size i) { (*static_cast<Body*>(const_cast<void*>(given)))(i); }),
        context_(&body),
        count_(count),
        widest_(widest),
        unfinished_(count) {}

  bool finished() const { return unfinished_.load(std::memory_order_acquire) == 0; }
  /// Once it has finished: what the first task to fail has thrown.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  friend class ThreadPool;

  void (*body_)(const void*, Size);
  const void* context_;
  Size count_;
  Size widest_;
  std::atomic<Size> unfinished_;
  // The pool's lock guards these.
  Size claimed_ = 0;
  TaskBatch* next_ = nullptr;
  std::optional<Failure> failure_;
};

class ThreadPool;

/// One job's tasks, first in, first out. For one thread at a time. Its batches must finish before it is destroyed.
class TaskQueue {
 public:
  /// `owner_helps`: its owner will call `run_one`, so one task needs no worker.
  TaskQueue(Workers workers, bool owner_helps);
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;

  /// Starts workers on first need. The batch is not empty.
  void add(TaskBatch& batch) noexcept;
  /// Runs the next task here. Returns false if none is left to begin.
  bool run_one() noexcept;
  /// The tasks that have not begun never will, and count as finished. Returns how many those were.
  Size withdraw() noexcept;

  Size waiting_tasks() const { return waiting_.load(std::memory_order_relaxed); }
  /// With this many waiting, no thread runs out while the owner is busy with one.
  bool has_enough_tasks() const;
  /// False if none could be started.
  bool has_workers() const;

 private:
  friend class ThreadPool;

  // So many reads of 1 or 2 MiB fill the queue of an NVMe disk.
  static constexpr Size first_width = 8;

  ThreadPool& pool_;
  const bool owner_helps_;
  std::atomic<bool> has_recruited_{false};
  std::atomic<Size> waiting_{0};
  std::atomic<Size> width_{first_width};  // the threads that its I/O may have, its owner among them
  // The pool's lock guards these. A queue is in its list while it has waiting tasks.
  TaskBatch* first_ = nullptr;
  TaskBatch* last_ = nullptr;
  TaskQueue* next_ = nullptr;
  Size with_workers_ = 0;  // tasks of I/O
};

/// While this lives, the calling thread counts among those that copy, and one worker fewer does. More threads than CPUs
/// would be preempted in mid-task, and hold their jobs up for a time slice.
class CopyingCaller {
 public:
  CopyingCaller();
  CopyingCaller(const CopyingCaller&) = delete;
  CopyingCaller& operator=(const CopyingCaller&) = delete;
  ~CopyingCaller();

 private:
  ThreadPool& pool_;
};

/// Returns false, with nothing run, if there is no memory for the pool.
bool run_batch(TaskBatch& batch) noexcept;

/// Calls `body(i)` for each i below `count` and returns when all are done. The caller works too, so it never waits for
/// a worker to wake. `body` must not throw.
template <class Body>
void parallel_for(Size count, const Body& body) {
  if (count > 1) {
    if (TaskBatch batch(count, body); run_batch(batch)) return;
  }
  for (Size i = 0; i < count; ++i) body(i);
}

}  // namespace mfy
