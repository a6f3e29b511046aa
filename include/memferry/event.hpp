// A point in a stream.
#pragma once

#include <memferry/c/stream.h>

#include <memferry/detail/handle.hpp>

namespace memferry {

struct EventOptions {
  bool timed = false;  ///< For Event::elapsed_since.
};

/// Ready once the work queued before it is done; it never waits for later work. If that work failed, so do these calls.
class Event : public detail::Handle<Event, mfy_event, mfy_event_retain, mfy_event_release> {
 public:
  Event() {}  // NOLINT(modernize-use-equals-default): not an aggregate, so that Event{} works

  /// Does not wait.
  bool ready() const {
    bool ready = false;
    detail::check(mfy_event_ready(c_handle(), &ready));
    return ready;
  }

  void wait() const { detail::check(mfy_event_wait(c_handle())); }

  /// Returns whether it became ready in time.
  template <class Rep, class Period>
  [[nodiscard]] bool wait_for(std::chrono::duration<Rep, Period> timeout) const {
    bool ready = false;
    detail::check(mfy_event_wait_for(c_handle(), detail::nanoseconds_in(timeout), &ready));
    return ready;
  }

  /// Waits for both events, which are timed and of one device.
  std::chrono::nanoseconds elapsed_since(const Event& start) const {
    std::int64_t count = 0;
    detail::check(mfy_event_elapsed(start.c_handle(), c_handle(), &count));
    return std::chrono::nanoseconds(count);
  }
};

}  // namespace memferry
