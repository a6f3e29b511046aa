/* interop/opencl.h as a C program uses it. */
#include <memferry/interop/opencl.h>
#include <memferry/memferry.h>

#define REQUIRE(condition) \
  if (!(condition)) return #condition

/* Gives the first condition that does not hold, or no text. */
const char* round_trip_from_c(cl_context context, cl_command_queue queue, cl_mem memory) {
  mfy_device* device;
  mfy_stream* stream;
  mfy_buffer buffer, part;
  REQUIRE(mfy_opencl_adopt_context(context, NULL, &device) == MFY_OK);
  REQUIRE(mfy_opencl_adopt_queue(device, queue, NULL, &stream) == MFY_OK);
  REQUIRE(mfy_opencl_adopt_buffer(device, memory, UINT32_MAX, NULL, &buffer) == MFY_ERROR_OUT_OF_RANGE);
  REQUIRE(mfy_opencl_adopt_buffer(device, memory, 16, NULL, &buffer) == MFY_OK && buffer.size == 16);
  REQUIRE(mfy_buffer_slice(buffer, 8, 4, &part) == MFY_OK);

  const cl_uint written = 42;
  cl_uint seen = 0;
  mfy_native_buffer native;
  REQUIRE(mfy_stream_native_buffer(stream, part, false, &native) == MFY_OK && native.handle == memory);
  REQUIRE(clEnqueueWriteBuffer(queue, memory, CL_FALSE, native.offset, 4, &written, 0, NULL, NULL) == CL_SUCCESS);
  REQUIRE(mfy_download(stream, part, &seen, 4, NULL, NULL) == MFY_OK && seen == written);

  REQUIRE(mfy_stream_detach(stream) == MFY_OK);
  REQUIRE(mfy_stream_flush(stream) == MFY_ERROR_MISUSE);
  mfy_buffer_release(buffer);
  mfy_stream_release(stream);
  mfy_device_release(device);
  return "";
}
