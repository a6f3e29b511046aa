// State that belongs to one process: it survives static destructors, and a forked child starts afresh.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

namespace mfy {

/// Counts the forks between the first process that used the library and this one.
extern std::atomic<std::uint32_t> fork_count;

inline std::uint32_t process_generation() noexcept { return fork_count.load(std::memory_order_relaxed); }

/// Starts counting forks. Safe to repeat.
void watch_forks() noexcept;

/// This process's `T`, made on first use and never destroyed. A child gets a new one, since the parent's may have been
/// locked by a thread that the child does not have. The constructor of `T` must have no side effects.
template <class T>
T& per_process() {
  struct Instance {
    std::uint32_t generation;
    Instance* inherited;  // keeps the parent's reachable for leak checkers
    T value{};
  };
  static constinit std::atomic<Instance*> current{nullptr};
  Instance* seen = current.load(std::memory_order_acquire);
  if (seen && seen->generation == process_generation()) [[likely]] {
    return seen->value;
  }
  watch_forks();
  std::unique_ptr<Instance> fresh(new Instance{process_generation(), seen});
  if (current.compare_exchange_strong(seen, fresh.get(), std::memory_order_acq_rel)) return fresh.release()->value;
  return seen->value;
}

/// Starts a thread that leaves the application's signals to the application's threads, and that may run on any
/// of the process's CPUs. Fails with out_of_memory.
std::thread start_thread(const char* name, std::function<void()> body);

}  // namespace mfy
