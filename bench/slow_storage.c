/* Preloaded, it makes each read by position wait first, as those of a network's storage do. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <sys/syscall.h>
#include <unistd.h>

unsigned read_delay_us; /* set by the benchmark */

ssize_t pread(int file, void* to, size_t count, off_t offset) {
  if (read_delay_us != 0) usleep(read_delay_us);
  return syscall(SYS_pread64, file, to, count, offset);
}
