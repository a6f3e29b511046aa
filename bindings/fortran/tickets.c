/* The tickets that are live. */
#define _XOPEN_SOURCE 700 /* NOLINT(bugprone-reserved-identifier): for tsearch */

#include <pthread.h>
#include <search.h>

#include "binding.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the two below */
static void* tree;
static int64_t last_ticket;

static void* key_of(int64_t ticket) { return (void*)(intptr_t)ticket; /* NOLINT(performance-no-int-to-ptr) */ }

static int compare(const void* a, const void* b) { return ((intptr_t)a > (intptr_t)b) - ((intptr_t)a < (intptr_t)b); }

int64_t mfy_fortran_new_ticket(void) {
  pthread_mutex_lock(&mutex);
  const int64_t ticket = ++last_ticket;
  const bool is_kept = tsearch(key_of(ticket), &tree, compare) != NULL;
  pthread_mutex_unlock(&mutex);
  return is_kept ? ticket : 0;
}

bool mfy_fortran_is_live(int64_t ticket) {
  if (ticket == 0) return true;
  pthread_mutex_lock(&mutex);
  const bool is_live = tfind(key_of(ticket), &tree, compare) != NULL;
  pthread_mutex_unlock(&mutex);
  return is_live;
}

bool mfy_fortran_end_ticket(int64_t ticket) {
  if (ticket == 0) return true;
  pthread_mutex_lock(&mutex);
  const bool was_live = tdelete(key_of(ticket), &tree, compare) != NULL;
  pthread_mutex_unlock(&mutex);
  return was_live;
}
