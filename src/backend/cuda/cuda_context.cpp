#include "backend/cuda/cuda_context.hpp"

namespace mfy::cuda {
namespace {

constexpr std::size_t most_spare_events = 64;

}  // namespace

Context::Context(CUdevice device) : device_(device) {
  spare_events_.reserve(most_spare_events);
  check(cu.DevicePrimaryCtxRetain(&context_, device), "cuDevicePrimaryCtxRetain");
}

Context::~Context() {
  {
    const Current current(*this);
    for (CUevent event : spare_events_) cu.EventDestroy(event);
  }
  cu.DevicePrimaryCtxRelease(device_);
}

CUevent Context::take_event() {
  CUevent event = nullptr;
  if (const std::lock_guard lock(mutex_); !spare_events_.empty()) {
    event = spare_events_.back();
    spare_events_.pop_back();
    return event;
  }
  check(cu.EventCreate(&event, CU_EVENT_DISABLE_TIMING), "cuEventCreate");
  return event;
}

void Context::return_event(CUevent event) noexcept {
  // Waits that are already queued keep the record that they were given, so a pending event can be recorded again.
  if (const std::lock_guard lock(mutex_); spare_events_.size() < most_spare_events) {
    spare_events_.push_back(event);
    return;
  }
  const Current current(*this);
  cu.EventDestroy(event);
}

Current::Current(const Context& context) noexcept {
  CUcontext before = nullptr;
  if (cu.CtxGetCurrent(&before) != CUDA_SUCCESS || before != context.get()) {
    // Twice, since a free that finds no context cannot report it, and leaks until the device closes.
    for (int tries = 0; tries < 2 && !pushed_; ++tries) pushed_ = cu.CtxPushCurrent(context.get()) == CUDA_SUCCESS;
  }
  relaxed_ = cu.ThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS;
}

Current::~Current() {
  if (relaxed_) cu.ThreadExchangeStreamCaptureMode(&mode_);
  CUcontext popped = nullptr;
  if (pushed_) cu.CtxPopCurrent(&popped);
}

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  const CUresult result = cu.DeviceGetAttribute(&value, attribute, device);
  if (result == CUDA_ERROR_INVALID_VALUE) return 0;  // the driver is older than the attribute
  check(result, "cuDeviceGetAttribute");
  return value;
}

}  // namespace mfy::cuda
