// memferry beside your own HIP code. A handle that is handed out lives as long as the object that it came from; one
// that is adopted is never destroyed. Each call throws invalid_argument on a device of another back end.
#pragma once

#include <memferry/interop/hip.h>

#include <memferry/detail/native.hpp>

namespace memferry::hip {

/// The number that hipSetDevice takes.
inline int device_id(const Device& device) { return detail::result_of<int>(mfy_hip_device_id, device.c_handle()); }

/// What you queue there is ordered with memferry's work. From now on the stream is never presumed idle. While you
/// capture a graph on it, memferry's calls on it and on its events throw `misuse`.
inline hipStream_t stream(const Stream& stream) {
  return detail::result_of<hipStream_t>(mfy_hip_stream, stream.c_handle());
}

inline hipEvent_t event(const Event& event) { return detail::result_of<hipEvent_t>(mfy_hip_event, event.c_handle()); }

/// Is queued: the stream's later work waits for your event.
inline void wait(const Stream& stream, hipEvent_t event) { detail::check(mfy_hip_wait(stream.c_handle(), event)); }

/// Stream::native as a device pointer.
template <Element T>
T* pointer(const Stream& stream, const Buffer<T>& buffer) {
  static_cast<void>(device_id(stream.device()));
  return static_cast<T*>(stream.native(buffer).handle);
}

/// A Stream on yours, whose last drop waits for its work. Stream 0 is the default stream; hipStreamPerThread works on
/// the calling thread only.
[[nodiscard]] inline Stream adopt_stream(const Device& device, hipStream_t stream,
                                         std::shared_ptr<const void> owner = {}) {
  return Stream::from_c(
      detail::adopt<mfy_stream*>(std::move(owner), false, mfy_hip_adopt_stream, device.c_handle(), stream));
}

/// A Buffer over `count` elements of your device memory. Without an owner, its last drop waits for queued work.
template <Element T>
[[nodiscard]] Buffer<T> adopt_buffer(const Device& device, T* address, std::size_t count,
                                     std::shared_ptr<const void> owner = {}) {
  return detail::adopt_buffer<T>(mfy_hip_adopt_buffer, device, static_cast<const void*>(address), count,
                                 std::move(owner));
}

}  // namespace memferry::hip
