#include "tree_entries.h"

#include "../common/fail.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OPAQUE "user.overlay.opaque"

static int fail(int error) {
  errno = error;
  return -1;
}

int tree_entry_set_mode(int parent, const char *name, mode_t mode) {
  struct stat status;
  char by_descriptor[32];
  int entry = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  if (entry < 0) return -1;
  snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", entry);
  int result = fstat(entry, &status) < 0 ? -1 : S_ISLNK(status.st_mode) ? fail(ELOOP) : chmod(by_descriptor, mode);
  int cause = errno;
  close(entry);
  return result < 0 ? fail(cause) : 0;
}

/* It replaces a file or a link, but no directory. */
static int make_link(int parent, const char *name, const char *target) {
  if (symlinkat(target, parent, name) == 0) return 0;
  return errno == EEXIST && unlinkat(parent, name, 0) == 0 ? symlinkat(target, parent, name) : -1;
}

/* With no `answer`, marks the directory as one that hides the image's directory of the same name. */
static int opaque(int parent, const char *name, char *answer) {
  int directory = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (directory < 0) return -1;
  int result = answer ? (int)fgetxattr(directory, OPAQUE, answer, 1) : fsetxattr(directory, OPAQUE, "y", 1, 0);
  int cause = errno;
  close(directory);
  if (result < 0 && answer && (cause == ENODATA || cause == ENOTSUP || cause == ERANGE)) return 0;
  return result < 0 ? fail(cause) : result;
}

/* A "time" is "SECONDS NANOSECONDS", an "owner" is "UID GID", and a "mode" is a number. */
static int set_attribute(int parent, const char *name, const char *what, const char *value) {
  char *rest;
  long long first = strtoll(value, &rest, 10), second = strtoll(rest, NULL, 10);
  if (strcmp(what, "opaque") == 0) return opaque(parent, name, NULL);
  if (strcmp(what, "owner") == 0) return fchownat(parent, name, (uid_t)first, (gid_t)second, AT_SYMLINK_NOFOLLOW);
  if (strcmp(what, "time") == 0) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = (time_t)first, .tv_nsec = (long)second}};
    return utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW);
  }
  if (strcmp(what, "mode") != 0) die("the worker sent an unknown attribute");
  return tree_entry_set_mode(parent, name, (mode_t)first);
}

int tree_entry_step(const struct step *step, int parent, char *answer, size_t room) {
  const char *name = step->args[1];
  switch (step->op) {
    case OP_READ_LINK: return (int)readlinkat(parent, name, answer, room);
    case OP_MAKE_LINK: return make_link(parent, name, step->args[2]);
    case OP_UNLINK: return unlinkat(parent, name, 0);
    case OP_REMOVE_DIRECTORY: return unlinkat(parent, name, AT_REMOVEDIR);
    case OP_MAKE_WHITEOUT: return mknodat(parent, name, S_IFCHR, 0);
    case OP_IS_OPAQUE: return opaque(parent, name, answer);
    case OP_ATTRIBUTE: return set_attribute(parent, name, step->args[2], step->args[3]);
    default: die("the worker sent an unknown request");
  }
}
