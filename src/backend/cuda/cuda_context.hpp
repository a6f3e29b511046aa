// A device's primary context, which the CUDA runtime, PyTorch and CuPy use too.
#pragma once

#include <mutex>
#include <vector>

#include "backend/cuda/cuda_api.hpp"

namespace mfy::cuda {

class Context {
 public:
  explicit Context(CUdevice device);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  CUcontext get() const { return context_; }
  CUdevice device() const { return device_; }

  /// An untimed event. Creating one costs about as much as recording it, so they are reused. Needs a Current.
  CUevent take_event();
  void return_event(CUevent event) noexcept;

 private:
  CUdevice device_;
  CUcontext context_ = nullptr;
  std::mutex mutex_;  // guards spare_events_
  std::vector<CUevent> spare_events_;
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
    CUcontext context = nullptr;  // known to be current
    bool pushed = false;
    bool relaxed = false;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // to go back to
    unsigned users = 0;                                         // the live Currents that rely on it
  };

 private:
  Changes outer_;  // those of a Current for another context, around this one
};

/// Zero where the driver does not know the attribute.
int attribute_of(CUdevice device, CUdevice_attribute attribute);

}  // namespace mfy::cuda
