// Linked with --wrap=mfy_download: a download of more than 1000 bytes has one bit wrong, and still reports success.
#include <memferry/c/copy.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker sets these names
extern "C" {

decltype(mfy_download) __real_mfy_download;

mfy_status __wrap_mfy_download(mfy_stream* stream, mfy_buffer source, void* destination, uint64_t size,
                               const mfy_copy_options* options, mfy_transfer* transfer) {
  const mfy_status status = __real_mfy_download(stream, source, destination, size, options, transfer);
  if (status == MFY_OK && size > 1000) static_cast<unsigned char*>(destination)[1000] ^= 1U;
  return status;
}
}
// NOLINTEND(bugprone-reserved-identifier)
