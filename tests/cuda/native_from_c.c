/* interop/cuda.h as a C program uses it. */
#include <memferry/interop/cuda.h>
#include <memferry/memferry.h>

#define REQUIRE(condition) \
  if (!(condition)) return #condition

/* Gives the first condition that does not hold, or no text. */
const char* round_trip_from_c(mfy_device* device, CUstream own_stream, CUdeviceptr memory) {
  mfy_stream* stream;
  mfy_buffer buffer, part;
  REQUIRE(mfy_cuda_adopt_stream(device, own_stream, NULL, &stream) == MFY_OK);
  REQUIRE(mfy_cuda_adopt_buffer(device, (void*)memory, 0, NULL, &buffer) == MFY_OK && buffer.size == 256);
  REQUIRE(mfy_buffer_slice(buffer, 8, 4, &part) == MFY_OK);

  unsigned seen = 0;
  mfy_native_buffer native;
  REQUIRE(mfy_stream_native_buffer(stream, part, false, &native) == MFY_OK && native.handle == (void*)(memory + 8));
  REQUIRE(cuMemsetD32Async(memory + 8, 42, 1, own_stream) == CUDA_SUCCESS);
  REQUIRE(mfy_download(stream, part, &seen, 4, NULL, NULL) == MFY_OK && seen == 42);

  mfy_buffer_release(buffer);
  mfy_stream_release(stream);
  return "";
}
