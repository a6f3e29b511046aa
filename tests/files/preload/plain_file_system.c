/* Preloaded, it makes every file system one that has neither O_DIRECT nor O_TMPFILE, as some network ones. The program
 * fails if it never asked for both, since the test would then have shown nothing. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

static _Atomic int refused;

static int refuse(int flag, int error) {
  refused |= flag;
  errno = error;
  return -1;
}

int open(const char* path, int flags, ...) {
  if (flags & O_DIRECT) return refuse(O_DIRECT, EINVAL);
  if ((flags & O_TMPFILE) == O_TMPFILE) return refuse(O_TMPFILE, EOPNOTSUPP);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return openat(AT_FDCWD, path, flags, mode);
}

int fcntl(int file, int command, ...) {
  va_list rest;
  va_start(rest, command);
  const long argument = va_arg(rest, long);
  va_end(rest);
  if (command == F_SETFL && (argument & O_DIRECT)) return refuse(O_DIRECT, EINVAL);
  return (int)syscall(SYS_fcntl, file, command, argument);
}

__attribute__((destructor)) static void check_refusals(void) {
  if (refused != (O_DIRECT | O_TMPFILE)) _exit(1);
}
