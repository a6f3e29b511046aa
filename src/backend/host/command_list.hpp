// The in-order queue behind the host and sim devices. Whoever needs a command done runs it.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "backend/backend.hpp"

namespace mfy {

class CommandList {
 public:
  struct Command {
    HostWork work;                 // may be empty
    std::shared_ptr<Fence> after;  // may be null
  };

  /// Throws the list's failure, if it has one.
  void push(Command command);
  Size pushed() const;
  bool has_failed() const;

  /// These three count commands from the first, and throw if one of those failed.
  bool reached(Size position) const;
  /// Runs what can run without waiting.
  bool advance_to(Size position);
  void run_to(Size position);

  /// Runs commands as they come, until stop().
  void serve();
  void stop();

 private:
  bool reached_locked(Size position) const;
  /// Returns false if the next command is not free to run and `may_wait` is false.
  bool run_next(std::unique_lock<std::mutex>& lock, bool may_wait);

  bool skipping_ = false;     // for the thread that runs a command; fences are still waited for and reached
  mutable std::mutex mutex_;  // guards all below; released while a command runs or waits
  std::condition_variable changed_;
  std::deque<Command> commands_;
  Size done_ = 0;
  bool running_ = false;
  bool stopped_ = false;
  std::optional<Failure> failure_;
};

}  // namespace mfy
