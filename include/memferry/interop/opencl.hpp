// memferry beside your own OpenCL code. A handle that is handed out lives as long as the object that it came from; one
// that is adopted is never destroyed. Each call throws invalid_argument on a device of another back end.
#pragma once

#include <memferry/interop/opencl.h>

#include <memferry/detail/native.hpp>

namespace memferry::opencl {

inline cl_context context(const Device& device) {
  return detail::result_of<cl_context>(mfy_opencl_context, device.c_handle());
}

inline cl_device_id device_id(const Device& device) {
  return detail::result_of<cl_device_id>(mfy_opencl_device_id, device.c_handle());
}

/// What you queue there is ordered with memferry's work. From now on the stream is never presumed idle, so its small
/// copies each cost a call to the driver.
inline cl_command_queue queue(const Stream& stream) {
  return detail::result_of<cl_command_queue>(mfy_opencl_queue, stream.c_handle());
}

inline cl_event event(const Event& event) { return detail::result_of<cl_event>(mfy_opencl_event, event.c_handle()); }

/// Is queued: the stream's later work waits for your event.
inline void wait(const Stream& stream, cl_event event) { detail::check(mfy_opencl_wait(stream.c_handle(), event)); }

struct Place {
  cl_mem buffer = nullptr;
  std::size_t offset = 0;  ///< In elements, as BLAS libraries take it.
};

/// Stream::native with OpenCL's types.
template <Element T>
Place place(const Stream& stream, const Buffer<T>& buffer) {
  static_cast<void>(context(stream.device()));
  const NativeBuffer native = stream.native(buffer);
  if (native.offset % sizeof(T) != 0) {
    throw Error(ErrorCode::invalid_argument, "the slice starts at byte " + std::to_string(native.offset) +
                                                 ", which is no whole number of its elements; use Stream::native");
  }
  return {static_cast<cl_mem>(native.handle), native.offset / sizeof(T)};
}

struct ReleaseBuffer {
  void operator()(cl_mem buffer) const { clReleaseMemObject(buffer); }
};
using SubBuffer = std::unique_ptr<std::remove_pointer_t<cl_mem>, ReleaseBuffer>;

/// Stream::native as a real sub-buffer, for code that takes no offset. The slice must have the device's alignment.
template <Element T>
[[nodiscard]] SubBuffer sub_buffer(const Stream& stream, const Buffer<T>& buffer) {
  return SubBuffer(
      detail::result_of<cl_mem>(mfy_opencl_sub_buffer, stream.c_handle(), buffer.c_handle(), std::is_const_v<T>));
}

/// A device in your context; the same one each time. `id` may be left out if the context has only one.
[[nodiscard]] inline Device adopt_context(cl_context context, cl_device_id id = nullptr) {
  return Device::from_c(detail::result_of<mfy_device*>(mfy_opencl_adopt_context, context, id));
}

/// A stream on your in-order queue.
[[nodiscard]] inline Stream adopt_queue(const Device& device, cl_command_queue queue,
                                        std::shared_ptr<const void> owner = {}) {
  return Stream::from_c(
      detail::adopt<mfy_stream*>(std::move(owner), false, mfy_opencl_adopt_queue, device.c_handle(), queue));
}

/// A Buffer over all of your cl_mem. Without an owner, its last drop waits for queued work.
template <Element T>
[[nodiscard]] Buffer<T> adopt_buffer(const Device& device, cl_mem memory, std::shared_ptr<const void> owner = {}) {
  return detail::adopt_buffer<T>(mfy_opencl_adopt_buffer, device, memory, std::nullopt, std::move(owner));
}

}  // namespace memferry::opencl
