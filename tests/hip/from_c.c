/* interop/hip.h from C. */
#include <memferry/interop/hip.h>
#include <memferry/memferry.h>

const char* fill_from_c(mfy_device* device, hipStream_t own_stream, void* memory);

/** Sets the first word to 7. Returns the error, or "". */
const char* fill_from_c(mfy_device* device, hipStream_t own_stream, void* memory) {
  mfy_stream* stream = NULL;
  mfy_buffer buffer = {0};
  hipStream_t handed_back = NULL;
  const uint32_t word = 7;
  int id = -1;
  mfy_status status = mfy_hip_device_id(device, &id);
  if (status == MFY_OK) status = mfy_hip_adopt_stream(device, own_stream, NULL, &stream);
  if (status == MFY_OK) status = mfy_hip_stream(stream, &handed_back);
  if (status == MFY_OK) status = mfy_hip_adopt_buffer(device, memory, sizeof word, NULL, &buffer);
  if (status == MFY_OK) status = mfy_fill(stream, buffer, &word, sizeof word);
  mfy_buffer_release(buffer);
  mfy_stream_release(stream);
  if (status != MFY_OK) return mfy_last_error();
  return id == 0 && handed_back == own_stream ? "" : "another device or stream came back";
}
