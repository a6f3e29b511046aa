/* A plug-in's life: the library is loaded, used, and unloaded with work queued and its threads running, three times. */
#include <dlfcn.h>
#include <memferry/memferry.h>
#include <stdio.h>
#include <stdlib.h>

static void* library;

static void (*find(const char* name))(void) {
  const union {
    void* object;
    void (*function)(void);
  } found = {dlsym(library, name)};
  return found.function;
}

#define CALL(name) ((__typeof__(&(name)))find(#name))

static void check(mfy_status status) {
  if (status == MFY_OK) return;
  fprintf(stderr, "%s\n", CALL(mfy_last_error)());
  exit(EXIT_FAILURE);
}

enum { count = 1 << 20 };
static int seen[count];

int main(int argument_count, char** arguments) {
  mfy_device* device = NULL;
  mfy_stream* stream = NULL;
  mfy_buffer buffer = {0};
  for (int round = 0; round < 3; ++round) {
    library = argument_count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library) return EXIT_FAILURE;
    if (round != 0) {
      check(CALL(mfy_download)(stream, buffer, seen, sizeof seen, NULL, NULL));
      if (seen[0] != round - 1 || seen[count - 1] != round - 1) return EXIT_FAILURE;
      CALL(mfy_buffer_release)(buffer);
      CALL(mfy_stream_release)(stream);
      CALL(mfy_device_release)(device);
    }
    if (round != 2) {
      check(CALL(mfy_device_open)(NULL, &device));
      check(CALL(mfy_stream_create)(device, &stream));
      check(CALL(mfy_allocate)(device, count, sizeof round, NULL, &buffer));
      check(CALL(mfy_fill)(stream, buffer, &round, sizeof round));
    }
    if (dlclose(library) != 0) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
