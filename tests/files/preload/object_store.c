/* Preloaded, it makes every file system the mount of an object store: a new file can be written in order, and no more.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int refuse(int error) {
  errno = error;
  return -1;
}

int open(const char* path, int flags, ...) {
  if ((flags & O_TMPFILE) == O_TMPFILE) return refuse(EOPNOTSUPP);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

ssize_t pwritev(int file, const struct iovec* parts, int count, off_t offset) {
  return lseek(file, 0, SEEK_END) == offset ? writev(file, parts, count) : refuse(EINVAL);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
int rename(const char* from, const char* to) { return refuse(ENOSYS); }
int fchmod(int file, mode_t mode) { return refuse(EPERM); }
int flock(int file, int operation) { return refuse(ENOSYS); }
int fallocate(int file, int mode, off_t offset, off_t size) { return refuse(EOPNOTSUPP); }
