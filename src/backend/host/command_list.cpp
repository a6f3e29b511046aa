#include "backend/host/command_list.hpp"

#include "base/os/trace_file.hpp"

namespace mfy {

void CommandList::push(Command command) {
  const std::lock_guard lock(mutex_);
  if (failure_) throw Failure(*failure_);
  commands_.push_back(std::move(command));
  changed_.notify_all();
}

Size CommandList::pushed() const {
  const std::lock_guard lock(mutex_);
  return done_ + commands_.size();
}

bool CommandList::has_failed() const {
  const std::lock_guard lock(mutex_);
  return failure_.has_value();
}

bool CommandList::reached_locked(Size position) const {
  if (done_ >= position) return true;
  if (failure_) throw Failure(*failure_);
  return false;
}

bool CommandList::reached(Size position) const {
  const std::lock_guard lock(mutex_);
  return reached_locked(position);
}

bool CommandList::run_next(std::unique_lock<std::mutex>& lock, bool may_wait) {
  running_ = true;
  const Command& command = commands_.front();  // pushing onto a deque moves no element
  lock.unlock();
  bool ran = false;
  std::optional<Failure> failure;
  try {
    if (command.after && may_wait) command.after->wait();
    if (!command.after || may_wait || command.after->done(Effort::push)) {
      if (command.work && !skipping_) command.work();
      ran = true;
    }
  } catch (const SkipTheRest&) {
    ran = skipping_ = true;
  } catch (...) {
    failure = current_failure();
  }
  lock.lock();
  running_ = false;
  failure_ = std::move(failure);
  if (failure_) {
    for (Command& never_run : commands_) never_run.work = nullptr;
  } else if (ran) {
    commands_.pop_front();
    ++done_;
  }
  changed_.notify_all();
  return ran || failure_;
}

bool CommandList::advance_to(Size position) {
  std::unique_lock lock(mutex_);
  while (!reached_locked(position)) {
    if (running_ || !run_next(lock, false)) return false;
  }
  return true;
}

void CommandList::run_to(Size position) {
  std::unique_lock lock(mutex_);
  while (!reached_locked(position)) {
    if (running_) {
      changed_.wait(lock);
    } else {
      run_next(lock, true);
    }
  }
}

void CommandList::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return stopped_ || failure_ || (!running_ && !commands_.empty()); });
    if (stopped_ || failure_) return;
    const ThreadSpan span("queued work");
    run_next(lock, true);
  }
}

void CommandList::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace mfy
