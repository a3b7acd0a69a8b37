/* Preloaded. Counts each process's changes to files whose path holds FILE_FAULT_PATH, and at number
 * FILE_FAULT_AT does what FILE_FAULT says:
 *
 *   kill   kills the process and its parent, in the middle of a write
 *   full   fails this change, and all later ones that need room, with ENOSPC
 *   gate   creates fault.reached, and waits for fault.open
 *   slow   delays this change and all later ones
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t first_parent;

__attribute__((constructor)) static void remember_parent(void) { first_parent = getppid(); }

static bool is_fault(const char* name) { return strcmp(getenv("FILE_FAULT"), name) == 0; }

static const char* path_of(int fd) {
  static _Thread_local char target[4096];
  char entry[64];
  snprintf(entry, sizeof(entry), "/proc/self/fd/%d", fd);
  const ssize_t length = readlink(entry, target, sizeof(target) - 1);
  target[length > 0 ? length : 0] = '\0';
  return target;
}

/* Whether this change is the chosen one, or comes after it. */
static bool is_struck(const char* path) {
  static atomic_long changes;
  if (strstr(path, getenv("FILE_FAULT_PATH")) == NULL) {
    return false;
  }
  return ++changes >= strtol(getenv("FILE_FAULT_AT"), NULL, 10);
}

/* Returns whether the change must fail. */
static bool strike(void) {
  close(creat("fault.reached", 0600));
  if (is_fault("kill")) {
    /* Whoever has adopted an orphan is no process of the test's. */
    if (getppid() == first_parent) {
      kill(first_parent, SIGKILL);
    }
    raise(SIGKILL);
  }
  while (is_fault("gate") && access("fault.open", F_OK) != 0) {
    usleep(1000);
  }
  if (is_fault("slow")) {
    usleep(10000);
  }
  errno = ENOSPC;
  return is_fault("full");
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

ssize_t write(int fd, const void* bytes, size_t count) {
  if (is_struck(path_of(fd))) {
    if (is_fault("kill") || is_fault("full")) {
      syscall(SYS_write, fd, bytes, count / 2);
    }
    if (strike()) {
      return -1;
    }
  }
  return syscall(SYS_write, fd, bytes, count);
}

int fsync(int fd) { return is_struck(path_of(fd)) && strike() ? -1 : (int)syscall(SYS_fsync, fd); }

int mkdir(const char* path, mode_t mode) {
  return is_struck(path) && strike() ? -1 : mkdirat(AT_FDCWD, path, mode);
}

int rename(const char* from, const char* to) {
  if (is_struck(from)) {
    strike();
  }
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlinkat(int folder, const char* name, int flags) {
  if (is_struck(folder == AT_FDCWD ? name : path_of(folder))) {
    strike();
  }
  return (int)syscall(SYS_unlinkat, folder, name, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
