#include "base/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "base/os/cpus.hpp"
#include "base/os/process.hpp"
#include "base/os/trace_file.hpp"

namespace mfy {
namespace {

// Published measurements fill a PCIe 5 link with 4 to 8 copying threads; more only take memory bandwidth from the rest.
constexpr Size most_copying_threads = 8;
// With reads of 2 MiB that take 5 ms each, so many keep up with a cached file.
constexpr Size most_io_threads = 64;
constexpr std::array default_limits{most_copying_threads, most_io_threads};
constexpr Size growth_of_width = 4;

constinit std::array<std::atomic<Size>, 2> thread_limits{most_copying_threads, most_io_threads};

/// Tells whether this thread has mostly slept since it was made. To be kept from its CPU by others is no sleep.
class SleepMeter {
 public:
  bool has_mostly_slept() const {
    const SleepMeter now;
    return now.usage_.ru_nvcsw != usage_.ru_nvcsw && now.time_ - time_ > 2 * (now.cpu_time() - cpu_time()) + wake_time;
  }

 private:
  static rusage usage_of_thread() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage;
  }
  std::chrono::microseconds cpu_time() const {
    return std::chrono::seconds(usage_.ru_utime.tv_sec + usage_.ru_stime.tv_sec) +
           std::chrono::microseconds(usage_.ru_utime.tv_usec + usage_.ru_stime.tv_usec);
  }

  rusage usage_ = usage_of_thread();
  Clock::time_point time_ = Clock::now();
};

Size limit_of(Workers workers) { return thread_limits[static_cast<Size>(workers)]; }

}  // namespace

class ThreadPool {
 public:
  explicit ThreadPool(Workers kind) : kind_(kind) {}

  static ThreadPool& of(Workers kind) {
    struct Both {
      ThreadPool cpu{Workers::cpu};
      ThreadPool io{Workers::io};
      const Wakeup& finished = batch_finished();  // made now, since a worker could not report that it has no memory
    };
    Both& both = per_process<Both>();
    return kind == Workers::cpu ? both.cpu : both.io;
  }

  void add(TaskQueue& queue, TaskBatch& batch) noexcept {
    std::unique_lock lock(lock_);
    if (!queue.first_) enlist(queue);
    (queue.first_ ? queue.last_->next_ : queue.first_) = &batch;
    queue.last_ = &batch;
    const Size waiting = queue.waiting_ += batch.count_;
    lock.unlock();
    const Size for_owner = queue.owner_helps_ ? 1 : 0;
    if (waiting == for_owner) return;
    if (kind_ == Workers::io) return call_io_workers(queue);
    const bool is_news = !queue.has_recruited_.exchange(true) || (callers_ <= 1) != is_placed_for_one_;
    if (is_news || started_ < std::min<Size>(waiting - for_owner, seats())) {
      ignore_errors([&] { recruit(waiting - for_owner); });  // without a thread the owner does the work itself
    }
    if (seats() != 0) waiting - for_owner == 1 && started_ <= seats() ? offered_.notify_one() : offered_.notify_all();
  }

  /// From `own`, or else from the queue whose turn it is.
  bool run_one(TaskQueue* own) noexcept {
    std::unique_lock lock(lock_);
    TaskQueue* queue = own ? own : first_.load(std::memory_order_relaxed);
    const bool counts = kind_ == Workers::io && !own;
    while (counts && queue && room_in(*queue) == 0) queue = queue->next_;
    if (!queue || !queue->first_) return false;
    TaskBatch& batch = *queue->first_;
    const Size index = batch.claimed_++;
    --queue->waiting_;
    if (batch.claimed_ == batch.count_) queue->first_ = batch.next_;
    if (!own || !queue->first_) delist(*queue);
    if (!own && queue->first_) enlist(*queue);
    if (counts) {
      ++queue->with_workers_;
      ++at_io_;
    }
    lock.unlock();

    const std::optional<SleepMeter> meter = kind_ == Workers::io ? std::optional(SleepMeter()) : std::nullopt;
    if (std::optional<Failure> failure = failure_of([&] { batch.body_(batch.context_, index); })) {
      const std::lock_guard guard(lock_);
      if (!batch.failure_) batch.failure_ = std::move(failure);
    }
    if (meter) adjust_width(*queue, batch, meter->has_mostly_slept());
    if (counts) {
      const std::lock_guard guard(lock_);
      --queue->with_workers_;
      --at_io_;
    }
    // After this the batch and its queue may be gone.
    if (batch.unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1 && !own) batch_finished().notify_all();
    return true;
  }

  Size withdraw(TaskQueue& queue) noexcept {
    const std::lock_guard lock(lock_);
    if (queue.first_) delist(queue);
    for (; queue.first_; queue.first_ = queue.first_->next_) {
      queue.first_->unfinished_ -= queue.first_->count_ - queue.first_->claimed_;
    }
    return queue.waiting_.exchange(0);
  }

  void caller_begins() noexcept { ++callers_; }
  void caller_ends() noexcept {
    if (--callers_ != 0 && first_.load(std::memory_order_relaxed)) offered_.notify_all();  // a seat has come free
  }

  Size threads() const { return threads_.load(std::memory_order_relaxed); }
  Size width_of(const TaskQueue& queue) const {
    return kind_ == Workers::cpu ? threads()
                                 : std::max<Size>(queue.width_.load(std::memory_order_relaxed), least_width_);
  }
  bool has_workers() const { return started_ != 0; }

 private:
  /// How many workers may work now.
  Size seats() const {
    const Size taken = kind_ == Workers::io ? 0 : std::max<Size>(callers_.load(std::memory_order_relaxed), 1);
    return threads() - std::min(threads(), taken);
  }

  /// How many more workers may take its tasks. Needs the lock.
  Size room_in(const TaskQueue& queue) const {
    const Size for_workers = std::max<Size>(width_of(queue) - (queue.owner_helps_ ? 1 : 0), 1);
    return std::min<Size>(for_workers - std::min(for_workers, queue.with_workers_), queue.waiting_);
  }

  /// Enough for all queues, as a task of another may keep its thread for any length of time.
  void call_io_workers(TaskQueue& queue) noexcept {
    if (!queue.has_recruited_.exchange(true)) ignore_errors([this] { recruit(0); });
    std::unique_lock lock(lock_);
    const Size more = room_in(queue);
    Size wanted = at_io_;
    for (const TaskQueue* each = first_.load(std::memory_order_relaxed); each; each = each->next_)
      wanted += room_in(*each);
    lock.unlock();
    if (started_ < std::min(wanted, seats())) ignore_errors([&] { recruit(wanted); });
    if (started_ > seats()) return offered_.notify_all();
    for (Size woken = 0; woken < more; ++woken) offered_.notify_one();
  }

  void adjust_width(TaskQueue& queue, const TaskBatch& batch, bool has_slept) noexcept {
    const Size width = width_of(queue);
    const Size wider = std::min({width * growth_of_width, batch.widest_, limit_of(kind_) + 1});
    queue.width_.store(has_slept ? wider : width - 1, std::memory_order_relaxed);
    if (has_slept && wider > width) call_io_workers(queue);
  }

  // These two need the lock. There are as many queues as jobs that are under way, which are few.
  void enlist(TaskQueue& queue) {
    queue.next_ = nullptr;
    TaskQueue* last = first_.load(std::memory_order_relaxed);
    while (last && last->next_) last = last->next_;
    last ? static_cast<void>(last->next_ = &queue) : first_.store(&queue, std::memory_order_relaxed);
  }
  void delist(TaskQueue& queue) {
    TaskQueue* before = first_.load(std::memory_order_relaxed);
    if (before == &queue) return first_.store(queue.next_, std::memory_order_relaxed);
    while (before->next_ != &queue) before = before->next_;
    before->next_ = queue.next_;
  }

  void recruit(Size tasks) {
    cpu_set_t cpus = process_cpus();
    const bool copies = kind_ == Workers::cpu;
    threads_ = std::min(limit_of(kind_), copies ? cpu_count(cpus) : unlimited);
    if (!copies) least_width_ = std::min(most_copying_threads, cpu_count(cpus));
    const std::lock_guard lock(roster_);
    const Size before = workers_.size();
    ignore_errors([&] {
      const Size wanted = std::min(tasks, seats());
      workers_.reserve(wanted);
      for (Size seat = before; seat < wanted; ++seat) {
        workers_.push_back(start_thread(copies ? "memferry-copy" : "memferry-io", [this, seat] { serve(seat); }));
      }
    });
    started_ = workers_.size();
    is_placed_for_one_ = callers_ <= 1;
    if (copies && is_placed_for_one_) cpus = away_from(sched_getcpu(), cpus);
    if (workers_.size() == before && CPU_EQUAL(&cpus, &cpus_)) return;
    cpus_ = cpus;
    for (std::thread& worker : workers_) pthread_setaffinity_np(worker.native_handle(), sizeof cpus, &cpus);
  }

  [[noreturn]] void serve(Size seat) {
    for (;;) {
      const Size seen = offered_.epoch();
      if (seat < seats() && first_.load(std::memory_order_relaxed)) {
        const ThreadSpan span(kind_ == Workers::cpu ? "share of a copy" : "share of a file");
        while (seat < seats() && run_one(nullptr)) {
        }
      }
      // A copying worker lingers, so that it is awake for the next span.
      const bool lingers = kind_ == Workers::cpu && seat < seats();
      if (!lingers || !offered_.spin(seen, Clock::now() + wake_time)) offered_.sleep(seen);
    }
  }

  const Workers kind_;
  std::atomic<Size> threads_{1};  // as of the last job to begin
  std::atomic<Size> least_width_{1};
  std::atomic<Size> callers_{0};
  std::atomic<Size> started_{0};
  std::atomic<bool> is_placed_for_one_{true};  // caller, whose CPU the workers then keep off
  Wakeup offered_;

  alignas(cache_line) SpinLock lock_;  // guards the list of queues, and their batches
  std::atomic<TaskQueue*> first_{nullptr};
  Size at_io_ = 0;  // workers

  std::mutex roster_;  // guards the two below
  std::vector<std::thread> workers_;
  cpu_set_t cpus_{};
};

void set_thread_limit(Workers workers, Size threads) {
  thread_limits[static_cast<Size>(workers)] = threads == 0 ? default_limits[static_cast<Size>(workers)] : threads;
}

unsigned usable_threads() { return static_cast<unsigned>(std::min(limit_of(Workers::cpu), cpu_count(process_cpus()))); }

Wakeup& batch_finished() { return per_process<Wakeup>(); }

TaskQueue::TaskQueue(Workers workers, bool owner_helps) : pool_(ThreadPool::of(workers)), owner_helps_(owner_helps) {}

void TaskQueue::add(TaskBatch& batch) noexcept { pool_.add(*this, batch); }

bool TaskQueue::run_one() noexcept { return waiting_tasks() != 0 && pool_.run_one(this); }

Size TaskQueue::withdraw() noexcept { return pool_.withdraw(*this); }

bool TaskQueue::has_enough_tasks() const { return waiting_tasks() >= 2 * pool_.width_of(*this); }

bool TaskQueue::has_workers() const { return pool_.has_workers(); }

CopyingCaller::CopyingCaller() : pool_(ThreadPool::of(Workers::cpu)) { pool_.caller_begins(); }

CopyingCaller::~CopyingCaller() { pool_.caller_ends(); }

bool run_batch(TaskBatch& batch) noexcept {
  return ignore_errors([&] {
    const CopyingCaller caller;
    TaskQueue queue(Workers::cpu, true);
    queue.add(batch);
    while (queue.run_one()) {
    }
    spin_until([&] { return batch.finished(); });
  });
}

}  // namespace mfy
