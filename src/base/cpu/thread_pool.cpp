#include "base/cpu/thread_pool.hpp"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/failure.hpp"
#include "base/os/process.hpp"
#include "base/os/trace_file.hpp"
#include "base/spin_lock.hpp"

namespace mfy {
namespace {

// Published measurements fill a PCIe 5 link with 4 to 8 copying threads; more only take memory bandwidth from the rest.
constexpr Size default_thread_limit = 8;
// Waking a sleeper takes about 50 us in a virtual machine, as long as copying 2 MiB. A worker lingers for that long, so
// that it is awake for the next slot of a staged copy.
constexpr std::chrono::microseconds linger{50};

std::atomic<Size> thread_limit{default_thread_limit};

/// The main thread's mask stands for the process: the caller's own may have been narrowed to one core by a runtime.
cpu_set_t process_cpus() {
  cpu_set_t cpus;
  if (sched_getaffinity(getpid(), sizeof cpus, &cpus) != 0) {
    CPU_ZERO(&cpus);  // more CPUs than the mask holds
    for (Size cpu = 0; cpu < CPU_SETSIZE; ++cpu) CPU_SET(cpu, &cpus);
  }
  return cpus;
}

unsigned threads_on(const cpu_set_t& cpus) {
  return static_cast<unsigned>(std::min(static_cast<Size>(CPU_COUNT(&cpus)), thread_limit.load()));
}

struct Job {
  void (*body)(void*, Size);
  void* context;
  Size pieces;
  std::atomic<int> seats{0};  // how many more workers may join
  std::atomic<Size> next{0};

  void work() {
    for (Size i = next++; i < pieces; i = next++) body(context, i);
  }
};

class Workers {
 public:
  void run(Job& job) {
    const std::unique_lock lead(leader_, std::try_to_lock);
    const int helpers = lead ? recruit(job.pieces) : 0;
    if (helpers == 0) return job.work();
    job.seats = helpers;
    job_ = &job;
    announce();
    job.work();
    job_ = nullptr;
    spin_until([this] { return inside_ == 0; });
  }

 private:
  int recruit(Size pieces) {
    cpu_set_t cpus = process_cpus();
    const Size wanted = std::min<Size>(threads_on(cpus), pieces) - 1;
    if (wanted == 0) return 0;
    // Linux tends to wake a thread on its waker's CPU, where the two would take turns. Keep the workers off it.
    if (const int here = sched_getcpu(); here >= 0 && here < CPU_SETSIZE) CPU_CLR(static_cast<Size>(here), &cpus);
    const Size before = threads_.size();
    // Without a thread the caller does the work itself.
    ignore_errors([&] {
      threads_.reserve(wanted);
      while (threads_.size() < wanted) threads_.push_back(start_thread("memferry-copy", [this] { serve(); }));
    });
    if (threads_.size() != before || !CPU_EQUAL(&cpus, &cpus_)) {
      cpus_ = cpus;
      for (std::thread& thread : threads_) pthread_setaffinity_np(thread.native_handle(), sizeof cpus, &cpus);
    }
    return static_cast<int>(std::min(wanted, threads_.size()));
  }

  void announce() {
    ++announced_;
    if (sleepers_ == 0) return;
    {
      const std::lock_guard lock(sleep_);
    }
    wake_.notify_all();
  }

  void await_announcement(Size seen) {
    const auto deadline = std::chrono::steady_clock::now() + linger;
    while (announced_ == seen && std::chrono::steady_clock::now() < deadline) cpu_relax();
    if (announced_ != seen) return;
    std::unique_lock lock(sleep_);
    ++sleepers_;
    wake_.wait(lock, [&] { return announced_ != seen; });
    --sleepers_;
  }

  [[noreturn]] void serve() {
    for (;;) {
      const Size seen = announced_;
      ++inside_;  // before looking at the job: its leader keeps it alive while anyone is inside
      if (Job* job = job_; job && job->seats-- > 0) {
        const ThreadSpan span("share of a copy");
        job->work();
      }
      --inside_;
      await_announcement(seen);
    }
  }

  std::mutex leader_;  // held by the thread whose job is on offer; guards threads_ and cpus_
  std::vector<std::thread> threads_;
  cpu_set_t cpus_{};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> inside_{0};
  std::atomic<Size> announced_{0};
  std::atomic<int> sleepers_{0};
  std::mutex sleep_;  // only pairs with wake_
  std::condition_variable wake_;
};

}  // namespace

void set_thread_limit(Size threads) { thread_limit = threads == 0 ? default_thread_limit : threads; }

unsigned usable_threads() { return threads_on(process_cpus()); }

void run_pieces(Size pieces, void (*body)(void*, Size), void* context) noexcept {
  Job job{body, context, pieces};
  if (pieces < 2 || !ignore_errors([&] { per_process<Workers>().run(job); })) job.work();
}

}  // namespace mfy
