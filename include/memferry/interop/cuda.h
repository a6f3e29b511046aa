/* memferry beside your own CUDA code. Each function is its namesake in memferry/c/native.h, with CUDA's types. The
 * runtime's cudaStream_t and cudaEvent_t are the same types as CUstream and CUevent. */
#ifndef MEMFERRY_INTEROP_CUDA_H
#define MEMFERRY_INTEROP_CUDA_H

#include <cuda.h>
#include <memferry/c/native.h>

static inline mfy_status mfy_cuda_context(mfy_device* device, CUcontext* context) {
  return mfy_device_native(device, MFY_BACKEND_CUDA, (void**)context, NULL);
}

static inline mfy_status mfy_cuda_device_id(mfy_device* device, CUdevice* id) {
  void* number = NULL; /* NOLINT(modernize-use-nullptr): this is C too */
  const mfy_status status = mfy_device_native(device, MFY_BACKEND_CUDA, NULL, id ? &number : NULL);
  if (status == MFY_OK && id) *id = (CUdevice)(intptr_t)number;
  return status;
}

static inline mfy_status mfy_cuda_stream(mfy_stream* stream, CUstream* native_stream) {
  return mfy_stream_native(stream, MFY_BACKEND_CUDA, (void**)native_stream);
}

static inline mfy_status mfy_cuda_event(mfy_event* event, CUevent* native_event) {
  return mfy_event_native(event, MFY_BACKEND_CUDA, (void**)native_event);
}

static inline mfy_status mfy_cuda_wait(mfy_stream* stream, CUevent event) {
  return mfy_stream_wait_native(stream, MFY_BACKEND_CUDA, event);
}

/** Stream 0 is the legacy default stream. CU_STREAM_PER_THREAD works on the calling thread only. */
static inline mfy_status mfy_cuda_adopt_stream(mfy_device* device, CUstream native_stream,
                                               const mfy_adopt_options* options, mfy_stream** stream) {
  return mfy_stream_adopt(device, MFY_BACKEND_CUDA, native_stream, options, stream);
}

static inline mfy_status mfy_cuda_adopt_buffer(mfy_device* device, const void* address, uint64_t size,
                                               const mfy_adopt_options* options, mfy_buffer* buffer) {
  return mfy_buffer_adopt(device, MFY_BACKEND_CUDA, (void*)address, size, options, buffer);
}

#endif
