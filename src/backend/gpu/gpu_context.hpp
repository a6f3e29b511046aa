// A device's primary context, which the vendor's runtime, PyTorch and CuPy use too.
#pragma once

#include <mutex>
#include <vector>

#include "backend/gpu/vendor.hpp"

namespace mfy::gpu {

class Context {
 public:
  Context(const Vendor& vendor, int device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  const Vendor& api() const { return api_; }
  ContextHandle get() const { return context_; }
  int device() const { return device_; }
  const Abilities& can() const { return abilities_; }

  /// An untimed event. Creating one costs about as much as recording it, so they are reused. Needs a Current.
  EventHandle take_event();
  void return_event(EventHandle event) noexcept;

 private:
  const Vendor& api_;
  int device_;
  Abilities abilities_;
  ContextHandle context_ = nullptr;
  std::mutex mutex_;  // guards spare_events_
  std::vector<EventHandle> spare_events_;
};

/// Makes a context current. The thread is put back as it was when the API call ends (see CallScope), or outside of one,
/// when this does.
class Current {
 public:
  /// An allocation, a poll or a wait invalidates a graph capture elsewhere in the process, unless the thread is made
  /// exempt from that rule, which takes two more calls of the driver. Queuing work needs no such care.
  enum class For { anything, queuing };

  /// Reports nothing: if it fails, so does the call that follows.
  explicit Current(const Context& context, For use = For::anything) noexcept;
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

  /// What has been done to a thread.
  struct Changes {
    const Vendor* api = nullptr;
    ContextHandle context = nullptr;  // known to be current
    ContextHandle before = nullptr;
    bool entered = false;
    bool relaxed = false;
    CaptureMode mode = CaptureMode::relaxed;  // to go back to
    unsigned users = 0;                       // the live Currents that rely on it
  };

 private:
  Changes outer_;  // those of a Current for another context, around this one
};

}  // namespace mfy::gpu
