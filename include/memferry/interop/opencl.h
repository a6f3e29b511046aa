/* memferry beside your own OpenCL code. Each function is its namesake in memferry/c/native.h, with OpenCL's types. */
#ifndef MEMFERRY_INTEROP_OPENCL_H
#define MEMFERRY_INTEROP_OPENCL_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <memferry/c/native.h>

static inline mfy_status mfy_opencl_context(mfy_device* device, cl_context* context) {
  return mfy_device_native(device, MFY_BACKEND_OPENCL, (void**)context, NULL);
}

static inline mfy_status mfy_opencl_device_id(mfy_device* device, cl_device_id* id) {
  return mfy_device_native(device, MFY_BACKEND_OPENCL, NULL, (void**)id);
}

static inline mfy_status mfy_opencl_queue(mfy_stream* stream, cl_command_queue* queue) {
  return mfy_stream_native(stream, MFY_BACKEND_OPENCL, (void**)queue);
}

static inline mfy_status mfy_opencl_event(mfy_event* event, cl_event* native_event) {
  return mfy_event_native(event, MFY_BACKEND_OPENCL, (void**)native_event);
}

static inline mfy_status mfy_opencl_wait(mfy_stream* stream, cl_event event) {
  return mfy_stream_wait_native(stream, MFY_BACKEND_OPENCL, event);
}

static inline mfy_status mfy_opencl_sub_buffer(mfy_stream* stream, mfy_buffer buffer, bool read_only,
                                               cl_mem* sub_buffer) {
  return mfy_stream_native_slice(stream, buffer, read_only, (void**)sub_buffer);
}

static inline mfy_status mfy_opencl_adopt_context(cl_context context, cl_device_id id, mfy_device** device) {
  return mfy_device_adopt(MFY_BACKEND_OPENCL, context, id, device);
}

static inline mfy_status mfy_opencl_adopt_queue(mfy_device* device, cl_command_queue queue,
                                                const mfy_adopt_options* options, mfy_stream** stream) {
  return mfy_stream_adopt(device, MFY_BACKEND_OPENCL, queue, options, stream);
}

static inline mfy_status mfy_opencl_adopt_buffer(mfy_device* device, cl_mem memory, uint64_t size,
                                                 const mfy_adopt_options* options, mfy_buffer* buffer) {
  return mfy_buffer_adopt(device, MFY_BACKEND_OPENCL, memory, size, options, buffer);
}

#endif
