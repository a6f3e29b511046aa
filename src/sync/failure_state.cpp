#include "sync/failure_state.hpp"

#include "sync/timeline.hpp"

namespace mfy {

void FailureState::fail_at(Tick tick, const Failure& failure) noexcept {
  std::unique_lock lock(lock_);
  if (!failure_) failure_ = failure;
  failed_tick_ = std::min(failed_tick_, tick);
  failed_ = true;
  while (const auto wait = dependents_.take_one_behind(tick)) {
    lock.unlock();
    Timeline& dependent = *wait->dependent;
    // One that is past its wait has been recycled. What it is known to have done stays done.
    if (!dependent.reached(wait->last)) {
      dependent.failure.fail_at(std::max(wait->first, after(dependent.completed())), failure);
    }
    lock.lock();
  }
}

void FailureState::lose_queue(const Failure& failure) noexcept {
  const std::lock_guard lock(lock_);
  if (!failure_) failure_ = failure;
  failed_ = true;
  queue_lost_ = true;
}

void FailureState::clear() noexcept {
  const std::lock_guard lock(lock_);
  failure_.reset();
  failed_tick_ = Tick::never;
  dependents_.clear();
  queue_lost_ = false;
  failed_ = false;
}

void FailureState::add_dependent(Tick awaited, Timeline& dependent, Tick tick, Tick completed) {
  std::unique_lock lock(lock_);
  if (failed_tick_ > awaited) return dependents_.add({awaited, &dependent, tick, tick}, completed);
  const std::optional<Failure> failure = failure_;
  lock.unlock();
  if (failure) dependent.failure.fail_at(tick, *failure);
}

bool FailureState::has_failed_before(Tick tick) const {
  if (!failed()) return false;
  const std::lock_guard lock(lock_);
  return failed_tick_ <= tick;
}

void FailureState::raise() const {
  std::unique_lock lock(lock_);
  const std::optional<Failure> failure = failure_;
  lock.unlock();
  throw failure.value_or(Failure(Code::driver, "the stream has failed"));
}

}  // namespace mfy
