// What a test can set and read on a sim device: faults to inject, and counts of what its driver was asked.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "backend/sim/sim_link.hpp"

namespace mfy {

/// Numbered like its namesake in the C API.
enum class Fault : std::int32_t { allocation = 1, registration, submission, execution };

class SimState {
 public:
  /// Lets `skip` operations of that kind through, then fails `count` of them.
  void inject(Fault fault, Size skip, Size count) {
    const std::lock_guard lock(mutex_);
    rule(fault) = {skip, count};
  }

  /// Whether the operation now being made is to fail.
  bool trips(Fault fault) {
    const std::lock_guard lock(mutex_);
    Rule& next = rule(fault);
    if (next.count == 0) return false;
    const bool skipped = next.skip != 0;
    --(skipped ? next.skip : next.count);
    return !skipped;
  }

  std::atomic<Size> max_registration{unlimited};
  SimLink link;

  std::atomic<Size> allocations{0}, frees{0};
  std::atomic<Size> registrations{0}, unregistrations{0};
  std::atomic<Size> commands_queued{0}, commands_run{0};
  std::atomic<Size> events{0}, waits{0};

 private:
  struct Rule {
    Size skip = 0;
    Size count = 0;
  };
  Rule& rule(Fault fault) { return rules_.at(static_cast<Size>(fault) - 1); }

  std::mutex mutex_;  // guards rules_
  std::array<Rule, 4> rules_;
};

}  // namespace mfy
