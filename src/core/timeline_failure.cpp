// The members of Timeline that make a failure stick, pass it on and report it.
#include "core/timeline.hpp"

namespace mfy {

void Timeline::fail_at(Size tick, const Failure& failure) noexcept {
  std::unique_lock lock(failure_lock_);
  if (!failure_) failure_ = failure;
  failed_tick_ = std::min(failed_tick_, tick);
  broken_ = true;
  while (const auto wait = followers_.take_one_behind(tick)) {
    lock.unlock();
    Timeline& follower = *wait->follower;
    // One that is past its wait has been recycled. What it is known to have done stays done.
    if (!follower.reached(wait->last)) follower.fail_at(std::max(wait->first, follower.completed_ + 1), failure);
    lock.lock();
  }
}

void Timeline::lose(const Failure& failure) noexcept {
  const std::lock_guard lock(failure_lock_);
  if (!failure_) failure_ = failure;
  broken_ = true;
  lost_ = true;
}

void Timeline::forget_failure() noexcept {
  const std::lock_guard lock(failure_lock_);
  failure_.reset();
  failed_tick_ = unlimited;
  followers_.clear();
  lost_ = false;
  broken_ = false;
}

void Timeline::add_follower(Size awaited, Timeline& follower, Size tick) {
  std::unique_lock lock(failure_lock_);
  if (failed_tick_ > awaited) return followers_.add({awaited, &follower, tick, tick}, completed_);
  const std::optional<Failure> failure = failure_;
  lock.unlock();
  if (failure) follower.fail_at(tick, *failure);
}

bool Timeline::has_failed_before(Size tick) const {
  if (!broken()) return false;
  const std::lock_guard lock(failure_lock_);
  return failed_tick_ <= tick;
}

void Timeline::check_up_to(Size tick) const {
  if (has_failed_before(tick)) throw_failure();
}

void Timeline::throw_failure() const {
  std::unique_lock lock(failure_lock_);
  const std::optional<Failure> failure = failure_;
  lock.unlock();
  throw failure.value_or(Failure(Code::driver, "the stream has failed"));
}

}  // namespace mfy
