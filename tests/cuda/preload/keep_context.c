/* Preloaded into the test programs of the GPU kit, it holds the primary context of MEMFERRY_DEVICE. Each test opens the
 * device afresh, and a real driver takes most of a second to make and destroy a context. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static int (*release)(int device);
static int kept = -1;

__attribute__((constructor)) static void keep_context(void) {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (!driver) return;
  int (*init)(unsigned flags) = NULL;
  int (*get_device)(int* device, int ordinal) = NULL;
  int (*retain)(void** context, int device) = NULL;
  *(void**)&init = dlsym(driver, "cuInit");
  *(void**)&get_device = dlsym(driver, "cuDeviceGet");
  *(void**)&retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
  *(void**)&release = dlsym(driver, "cuDevicePrimaryCtxRelease_v2");
  if (!init || !get_device || !retain || !release || init(0) != 0) return;

  const char* const name = getenv("MEMFERRY_DEVICE");
  const char* const colon = name ? strchr(name, ':') : NULL;
  int device = 0;
  void* context = NULL;
  if (get_device(&device, colon ? atoi(colon + 1) : 0) == 0 && retain(&context, device) == 0) kept = device;
}

__attribute__((destructor)) static void release_context(void) {
  if (kept >= 0) release(kept);
}
