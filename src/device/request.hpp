// The user's handle on work in the background: a transfer or a message.
#pragma once

#include "base/wakeup.hpp"
#include "device/stream.hpp"

namespace mfy {

struct Progress {
  Size done = 0;
  Size total = 0;
};

class Request {
 public:
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  void retain() noexcept { references_.add(); }
  void release() noexcept {
    if (references_.remove()) delete this;
  }

  virtual Device& device() const = 0;
  /// Returns whether it has finished by then. Does not report its failure.
  virtual bool finishes_by(Clock::time_point deadline) = 0;
  /// Once it has finished: what it moved, or its failure.
  virtual Transfer outcome() = 0;
  /// It advances only while somebody asks about it.
  virtual bool needs_polling() const = 0;
  virtual void cancel() = 0;
  virtual Progress progress() const = 0;
  /// Orders the stream's later work after it, or reports its failure.
  virtual void order_before(Stream& stream) = 0;
  /// Waits until its memory may be changed. Only a save has anything left to do then.
  virtual void wait_for_snapshot() { wait(); }

  bool wait_until(Clock::time_point deadline) {
    if (!finishes_by(deadline)) return false;
    outcome();
    return true;
  }
  Transfer wait() {
    finishes_by(no_deadline);
    return outcome();
  }

 protected:
  Request() = default;
  virtual ~Request() = default;

 private:
  RefCount references_;
};

/// Waits for all of them, whatever fails, and then reports the first failure.
std::vector<Transfer> wait_all(std::span<Request* const> requests);

}  // namespace mfy
