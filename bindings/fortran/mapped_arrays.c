/* The arrays that are mapped. Fortran has no handle to keep for each, so their imports are kept here. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): for tsearch */

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>

#include "binding.h"

typedef struct {
  mfy_device* device;
  void* home;
  int64_t ticket; /* 0 for no mapping */
  mfy_buffer import;
  bool is_nested; /* in an import that was made through the C API, which outlives it */
} mapping;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the tree; never held in a memferry call */
static void* tree;

/* Ranges of one device that touch are equal. */
static int compare(const void* first, const void* second) {
  const mapping* const a = first;
  const mapping* const b = second;
  if (a->device != b->device) return (uintptr_t)a->device < (uintptr_t)b->device ? -1 : 1;
  if ((uintptr_t)a->home + a->import.size <= (uintptr_t)b->home) return -1;
  return (uintptr_t)b->home + b->import.size <= (uintptr_t)a->home;
}

static mapping range_of(mfy_device* device, void* data, uint64_t size) {
  return (mapping){device, data, 0, {NULL, 0, size}, false};
}

static bool is_same_range(mapping a, mapping b) { return a.home == b.home && a.import.size == b.import.size; }

/* A mapping that touches `range`; its ticket is 0 if there is none. With `takes`, one of just that range is removed. */
static mapping look_up(mapping range, bool takes) {
  pthread_mutex_lock(&mutex);
  mapping* const* const node = tfind(&range, &tree, compare);
  mapping* const entry = node ? *node : NULL;
  const mapping found = entry ? *entry : range;
  if (entry && takes && is_same_range(found, range)) {
    tdelete(entry, &tree, compare);
    free(entry);
  }
  pthread_mutex_unlock(&mutex);
  return found;
}

/* Gives `made`, or the mapping that another thread has put in its way. The ticket is 0 if the host has no memory. */
static mapping insert(mapping made) {
  mapping found = range_of(made.device, made.home, made.import.size);
  mapping* const entry = made.ticket != 0 ? malloc(sizeof *entry) : NULL;
  if (entry) {
    *entry = made;
    pthread_mutex_lock(&mutex);
    mapping* const* const node = tsearch(entry, &tree, compare);
    if (node) found = **node;
    pthread_mutex_unlock(&mutex);
    if (found.ticket == made.ticket) return found; /* NOLINT(clang-analyzer-unix.Malloc): the tree has it */
  }
  free(entry);
  mfy_fortran_end_ticket(made.ticket);
  mfy_buffer_release(made.import);
  return found;
}

/* A new reference to whatever import has that range. */
static mfy_buffer import_of(mapping range) {
  mfy_buffer found = {NULL, 0, 0};
  (void)mfy_find_import(range.device, range.home, range.import.size, &found);
  return found;
}

static mfy_status refuse_size(mapping given, mapping mapped, const char* remedy) {
  return mfy_fortran_objectf(MFY_ERROR_SIZE_MISMATCH,
                             "the array has %" PRIu64 " bytes at %p, and the mapping there has %" PRIu64
                             " bytes at %p; %s",
                             given.import.size, given.home, mapped.import.size, mapped.home, remedy);
}

/* For a null device, or an array that has been objected to already. */
static mfy_status refuse_arguments(void) {
  return mfy_fortran_object(MFY_ERROR_INVALID_ARGUMENT, "the device is not open");
}

mfy_status mfy_fortran_map(mfy_device* device, mfy_fortran_bytes array, mfy_sharing sharing, mfy_pin_home pin_home,
                           bool skip_upload) {
  if (!device || array.size < 0) return refuse_arguments();
  if (array.size == 0) return MFY_OK;
  void* const data = array.data;
  const uint64_t size = (uint64_t)array.size;
  mapping given = range_of(device, data, size);
  mapping found = look_up(given, false);
  if (found.ticket == 0) {
    const mfy_import_options options = {
        .struct_size = sizeof options, .sharing = sharing, .pin_home = pin_home, .skip_upload = skip_upload};
    const mfy_buffer outer = import_of(given);
    given.is_nested = outer.allocation != NULL;
    const mfy_status status = mfy_import_host(device, data, size, &options, &given.import);
    mfy_buffer_release(outer);
    if (status != MFY_OK) return status;
    given.ticket = mfy_fortran_new_ticket();
    found = insert(given);
  } else if (is_same_range(given, found) && !skip_upload) {
    const mfy_import_options options = {.struct_size = sizeof options, .sharing = MFY_SHARING_PREFER};
    const mfy_status status = mfy_import_host(device, data, size, &options, &given.import);
    if (status != MFY_OK) return status;
    mfy_buffer_release(given.import);
  }
  if (found.ticket == 0) return mfy_fail(MFY_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  return is_same_range(given, found) ? MFY_OK : refuse_size(given, found, "unmap that first");
}

mfy_status mfy_fortran_unmap(mfy_device* device, mfy_fortran_bytes array) {
  if (!device || array.size < 0) return refuse_arguments();
  const mapping given = range_of(device, array.data, (uint64_t)array.size);
  mapping found = array.size == 0 ? given : look_up(given, true);
  if (found.ticket == 0) return MFY_OK;
  if (!is_same_range(given, found)) return refuse_size(given, found, "unmap the array just as it was mapped");
  mfy_buffer_release(found.import);
  /* The caller may now deallocate the array, so that release has to have been the last. */
  if (!found.is_nested) found.import = import_of(given);
  if (found.is_nested || !found.import.allocation) {
    mfy_fortran_end_ticket(found.ticket);
    return MFY_OK;
  }
  insert(found);
  return mfy_fail(MFY_ERROR_BUSY, "the array is still in use; wait for its requests and end its mfy_map first");
}

mfy_status mfy_fortran_find(mfy_device* device, mfy_fortran_bytes array, mfy_fortran_buffer* buffer) {
  if (!device || array.size < 0) return refuse_arguments();
  if (array.size == 0) return MFY_OK;
  const uint64_t size = (uint64_t)array.size;
  const mapping given = range_of(device, array.data, size);
  const mapping found = look_up(given, false);
  if (found.ticket == 0) {
    return mfy_fortran_objectf(MFY_ERROR_NOT_FOUND,
                               "the array, of %" PRIu64
                               " bytes at %p, is not mapped to this device; call "
                               "mfy_map_array first, and use no vector subscript",
                               size, array.data);
  }
  const uint64_t offset = (uintptr_t)array.data - (uintptr_t)found.home;
  if (offset > found.import.size || size > found.import.size - offset) {
    return refuse_size(given, found, "a section must lie inside one mapped array");
  }
  buffer->c_handle = (mfy_buffer){found.import.allocation, found.import.offset + offset, size};
  buffer->ticket = found.ticket;
  buffer->element = array.element;
  return MFY_OK;
}
