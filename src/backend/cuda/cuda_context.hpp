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

/// Makes a context current for a scope, and then leaves the thread as it was. Meanwhile the thread is exempt from the
/// rule by which an allocation or a poll invalidates a graph capture elsewhere in the process.
class Current {
 public:
  /// Reports nothing: if it fails, so does the call that follows.
  explicit Current(const Context& context) noexcept;
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  bool pushed_ = false;
  bool relaxed_ = false;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Zero where the driver does not know the attribute.
int attribute_of(CUdevice device, CUdevice_attribute attribute);

}  // namespace mfy::cuda
