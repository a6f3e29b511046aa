#include "backend/sim/sim_link.hpp"

#include <thread>

namespace mfy {
namespace {

class TimedFence final : public Fence {
 public:
  explicit TimedFence(Clock::time_point end) : end_(end) {}

  bool done(Effort) override { return Clock::now() >= end_; }
  /// A sleep overshoots by more than a small copy takes, so the last part is spent as a driver spends all of it.
  void wait() override {
    std::this_thread::sleep_until(end_ - 4 * wake_time);
    spin_until([this] { return done(Effort::peek); });
  }
  std::chrono::nanoseconds since(const Fence&) const override { return {}; }

 private:
  Clock::time_point end_;
};

}  // namespace

std::shared_ptr<Fence> SimLink::book(Role host_side, Size bytes, Clock::time_point& queue_free) {
  if (settings_.bytes_per_second == unlimited && settings_.latency.count() == 0) return nullptr;
  const std::chrono::duration<double> length(static_cast<double>(bytes) /
                                             static_cast<double>(settings_.bytes_per_second));
  const std::lock_guard lock(mutex_);
  const Clock::time_point start = std::max({Clock::now() + settings_.latency, queue_free, free_[host_side]});
  queue_free = free_[host_side] = start + std::chrono::duration_cast<Clock::duration>(length);
  return std::make_shared<TimedFence>(queue_free);
}

}  // namespace mfy
