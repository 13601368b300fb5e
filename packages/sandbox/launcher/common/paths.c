#include "paths.h"

#include "fail.h"
#include "kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int open_without_links_as(int root, const char *path, int flags) {
  struct open_how how = {.flags = (uint64_t)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_IN_ROOT};
  return (int)syscall(NR_openat2, root, path, &how, sizeof how);
}

int open_without_links(int root, const char *path) { return open_without_links_as(root, path, O_PATH); }

int open_parent(const char *path, const char **name) {
  const char *slash = strrchr(path, '/');
  if (!slash) die("%s is not an absolute path", path);
  *name = slash + 1;
  char *parent = must_allocate((size_t)(*name - path) + 1);
  memcpy(parent, path, slash == path ? 1 : (size_t)(slash - path));
  int fd = open_creating(parent, true);
  free(parent);
  return fd;
}

int open_creating(const char *path, bool as_directory) {
  int fd = open_without_links(AT_FDCWD, path);
  if (fd >= 0 || errno != ENOENT) return must(fd, "open %s", path);

  const char *name;
  int parent = open_parent(path, &name);
  must(as_directory ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0), "create %s", path);
  close(parent);
  return must(open_without_links(AT_FDCWD, path), "open %s", path);
}

bool is_directory(int fd) {
  struct stat status;
  must(fstat(fd, &status), "inspect a path");
  return S_ISDIR(status.st_mode);
}
