#include <memferry/memferry.h>
#include <stdio.h>
#include <string.h>

int main(void) {
  const char sent[] = "three-byte elements!";
  char back[10] = "";
  mfy_device* device = NULL;
  mfy_stream* stream = NULL;
  mfy_buffer whole = {0};
  mfy_buffer part;
  const bool failed = mfy_device_open(NULL, &device) || mfy_stream_create(device, &stream) ||
                      mfy_allocate(device, sizeof sent / 3, 3, NULL, &whole) ||
                      mfy_upload(stream, sent, sizeof sent, whole, NULL, NULL) ||
                      mfy_buffer_slice(whole, 11, 10, &part) ||
                      mfy_download(stream, part, back, sizeof back, NULL, NULL);
  if (failed) fprintf(stderr, "%s\n", mfy_last_error());
  mfy_buffer_release(whole);
  mfy_stream_release(stream);
  mfy_device_release(device);
  return failed || strcmp(back, "elements!") != 0;
}
