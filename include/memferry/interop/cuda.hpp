// memferry beside your own CUDA code, in the primary context that the runtime API uses too. A handle that is handed out
// lives as long as the object that it came from; one that is adopted is never destroyed. Each call throws
// invalid_argument on a device of another back end.
#pragma once

#include <memferry/interop/cuda.h>

#include <memferry/detail/native.hpp>

namespace memferry::cuda {

inline CUcontext context(const Device& device) {
  return detail::result_of<CUcontext>(mfy_cuda_context, device.c_handle());
}

/// Also the number that cudaSetDevice takes.
inline CUdevice device_id(const Device& device) {
  return detail::result_of<CUdevice>(mfy_cuda_device_id, device.c_handle());
}

/// What you queue there is ordered with memferry's work. From now on the stream is never presumed idle. While you
/// capture a graph on it, memferry's calls on it throw `misuse`.
inline CUstream stream(const Stream& stream) { return detail::result_of<CUstream>(mfy_cuda_stream, stream.c_handle()); }

inline CUevent event(const Event& event) { return detail::result_of<CUevent>(mfy_cuda_event, event.c_handle()); }

/// Is queued: the stream's later work waits for your event.
inline void wait(const Stream& stream, CUevent event) { detail::check(mfy_cuda_wait(stream.c_handle(), event)); }

/// Stream::native as a device pointer.
template <Element T>
T* pointer(const Stream& stream, const Buffer<T>& buffer) {
  static_cast<void>(context(stream.device()));
  return static_cast<T*>(stream.native(buffer).handle);
}

/// A Stream on yours. Stream 0 is the legacy default stream; CU_STREAM_PER_THREAD works on the calling thread only.
[[nodiscard]] inline Stream adopt_stream(const Device& device, CUstream stream,
                                         std::shared_ptr<const void> owner = {}) {
  return Stream::from_c(
      detail::adopt<mfy_stream*>(std::move(owner), false, mfy_cuda_adopt_stream, device.c_handle(), stream));
}

/// A Buffer over `count` elements of your device memory. Without an owner, its last drop waits for queued work.
template <Element T>
[[nodiscard]] Buffer<T> adopt_buffer(const Device& device, T* address, std::size_t count,
                                     std::shared_ptr<const void> owner = {}) {
  return detail::adopt_buffer<T>(mfy_cuda_adopt_buffer, device, static_cast<const void*>(address), count,
                                 std::move(owner));
}

}  // namespace memferry::cuda
