// The link between the host and a sim device, which can be given a rate and a latency so that overlap shows.
#pragma once

#include "backend/backend.hpp"
#include "base/wakeup.hpp"

namespace mfy {

/// Each direction carries one copy at a time, as a card's copy engine does. Safe from any thread.
class SimLink {
 public:
  struct Settings {
    Size bytes_per_second = unlimited;
    std::chrono::nanoseconds latency{0};
    bool keeps_time_only = false;  // no bytes cross it
  };

  /// No work may be queued meanwhile.
  void configure(const Settings& settings) { settings_ = settings; }
  bool keeps_time_only() const { return settings_.keeps_time_only; }

  /// Books a copy that is queued now, behind one that ends at `queue_free`, and moves that on. Returns a fence that is
  /// done when the copy has crossed, or null if it takes no time.
  std::shared_ptr<Fence> book(Role host_side, Size bytes, Clock::time_point& queue_free);

 private:
  Settings settings_;
  std::mutex mutex_;                         // guards the times
  std::array<Clock::time_point, 2> free_{};  // by the Role of the host's side
};

}  // namespace mfy
