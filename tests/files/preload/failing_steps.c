/* Preloaded, it counts the calls that change a file system, and spoils the one that a test names. */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static _Atomic int steps_left = -1;
static int kills;

/* Returns whether the step that was named before has come. */
int spoil_step(int step, int by_kill) {
  const int has_come = steps_left < 0;
  kills = by_kill;
  steps_left = step;
  return has_come;
}

static int is_spoilt(void) {
  if (steps_left-- != 0) return 0;
  if (kills) raise(SIGKILL);
  errno = EIO;
  return 1;
}

int mkdir(const char* path, mode_t mode) { return is_spoilt() ? -1 : mkdirat(AT_FDCWD, path, mode); }
int rename(const char* from, const char* to) { return is_spoilt() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to); }
int link(const char* from, const char* to) { return is_spoilt() ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
int unlink(const char* path) { return is_spoilt() ? -1 : unlinkat(AT_FDCWD, path, 0); }
/* What a process has written outlasts its kill, so nothing need wait for the disk. */
int fsync(int file) { return is_spoilt() || file < 0 ? -1 : 0; }
ssize_t pwritev(int file, const struct iovec* parts, int count, off_t offset) {
  return is_spoilt() ? -1 : syscall(SYS_pwritev, file, parts, count, offset, 0);
}
