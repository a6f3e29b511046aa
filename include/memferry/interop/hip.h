/* memferry beside your own HIP code. Each function is its namesake in memferry/c/native.h, with HIP's types. A compiler
 * other than hipcc needs -D__HIP_PLATFORM_AMD__, as for any use of HIP's headers. */
#ifndef MEMFERRY_INTEROP_HIP_H
#define MEMFERRY_INTEROP_HIP_H

#include <hip/hip_runtime_api.h>
#include <memferry/c/native.h>

/** The number that hipSetDevice takes. */
static inline mfy_status mfy_hip_device_id(mfy_device* device, int* id) {
  void* number = NULL; /* NOLINT(modernize-use-nullptr): this is C too */
  const mfy_status status = mfy_device_native(device, MFY_BACKEND_HIP, NULL, id ? &number : NULL);
  if (status == MFY_OK && id) *id = (int)(intptr_t)number;
  return status;
}

static inline mfy_status mfy_hip_stream(mfy_stream* stream, hipStream_t* native_stream) {
  return mfy_stream_native(stream, MFY_BACKEND_HIP, (void**)native_stream);
}

static inline mfy_status mfy_hip_event(mfy_event* event, hipEvent_t* native_event) {
  return mfy_event_native(event, MFY_BACKEND_HIP, (void**)native_event);
}

static inline mfy_status mfy_hip_wait(mfy_stream* stream, hipEvent_t event) {
  return mfy_stream_wait_native(stream, MFY_BACKEND_HIP, event);
}

/** The stream's last release waits for its work. Stream 0 is the default stream. hipStreamPerThread works on the
 * calling thread only. */
static inline mfy_status mfy_hip_adopt_stream(mfy_device* device, hipStream_t native_stream,
                                              const mfy_adopt_options* options, mfy_stream** stream) {
  return mfy_stream_adopt(device, MFY_BACKEND_HIP, native_stream, options, stream);
}

static inline mfy_status mfy_hip_adopt_buffer(mfy_device* device, const void* address, uint64_t size,
                                              const mfy_adopt_options* options, mfy_buffer* buffer) {
  return mfy_buffer_adopt(device, MFY_BACKEND_HIP, (void*)address, size, options, buffer);
}

#endif
