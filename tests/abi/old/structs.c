/* Is built against the headers of a release. Each of its structs ends where an unreadable page begins, so today's
 * library faults if it reads or writes a member that was added since. */
#define _DEFAULT_SOURCE /* NOLINT(bugprone-reserved-identifier): for MAP_ANONYMOUS */
#include <memferry/c/sim.h>
#include <memferry/memferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* All zeros, but for its first member if `states_size`. */
static void* guarded(uint64_t size, bool states_size) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char* const pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || mprotect(pages + page, page, PROT_NONE) != 0) abort();
  void* const start = pages + page - size;
  if (states_size) *(uint64_t*)start = size;
  return start;
}

static void expect_ok(mfy_status status, const char* call) {
  if (status == MFY_OK) return;
  fprintf(stderr, "%s: %s\n", call, mfy_last_error());
  exit(1);
}

#define OK(call) expect_ok(call, #call)
#define OPTIONS(type) ((type*)guarded(sizeof(type), states_size))
#define OUTPUT(type) ((type*)guarded(sizeof(type), true))

static void pass_structs(mfy_device* device, mfy_stream* stream, bool states_size) {
  static char host[3][64];
  mfy_buffer buffers[4];
  mfy_event* event = NULL;
  bool found = false;
  OK(mfy_sim_configure(device, OPTIONS(mfy_sim_options)));
  OK(mfy_allocate(device, sizeof host[0], 1, OPTIONS(mfy_allocate_options), &buffers[0]));
  OK(mfy_pin(device, host[0], sizeof host[0], OPTIONS(mfy_pin_options), &buffers[1]));
  OK(mfy_borrow(device, host[1], sizeof host[1], OPTIONS(mfy_borrow_options), &buffers[2]));
  mfy_import_options* const import = OPTIONS(mfy_import_options);
  import->struct_size = sizeof *import; /* a struct that states no size must be all zeros */
  import->sharing = MFY_SHARING_NEVER;
  OK(mfy_import_host(device, host[2], sizeof host[2], import, &buffers[3]));
  OK(mfy_upload(stream, host[0], sizeof host[0], buffers[0], OPTIONS(mfy_copy_options), NULL));
  OK(mfy_read_file(stream, "/proc/self/exe", &(mfy_file_range){0, buffers[0]}, 1, OPTIONS(mfy_file_options), NULL));
  OK(mfy_stream_record(stream, OPTIONS(mfy_event_options), &event));
  OK(mfy_event_wait(event));

  mfy_limits* const limits = OUTPUT(mfy_limits);
  OK(mfy_device_get_limits(device, limits));
  OK(mfy_device_set_limits(device, limits));
  OK(mfy_device_get_info(device, OUTPUT(mfy_device_info)));
  OK(mfy_device_get_stats(device, OUTPUT(mfy_stats)));
  OK(mfy_buffer_get_info(buffers[0], OUTPUT(mfy_buffer_info)));
  OK(mfy_find_pinned(device, host[0], &found, OUTPUT(mfy_pin_info)));
  OK(mfy_sim_get_counts(device, OUTPUT(mfy_sim_counts)));
  mfy_event_release(event);
  for (int i = 0; i < 4; ++i) mfy_buffer_release(buffers[i]);
}

int main(void) {
  mfy_device* device = NULL;
  mfy_stream* stream = NULL;
  OK(mfy_device_open("sim", &device));
  OK(mfy_stream_create(device, &stream));
  pass_structs(device, stream, true);
  pass_structs(device, stream, false);
  mfy_stream_release(stream);
  mfy_device_release(device);
  return 0;
}
