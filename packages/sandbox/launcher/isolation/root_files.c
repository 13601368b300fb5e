#include "root_files.h"

#include "../common/fail.h"
#include "../common/paths.h"
#include "../protocol/message.h"
#include "host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

static int create(const char *path, mode_t mode) {
  const char *name;
  int parent = open_parent(path, &name);
  int fd = must(openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), "create %s", path);
  close(parent);
  return fd;
}

void root_file_write(const char *path, const char *content, size_t length) {
  int fd = create(path, 0644);
  must(write_all(fd, content, length) ? 0 : -1, "write %s", path);
  close(fd);
}

static int value_of(char digit) { return digit <= '9' ? digit - '0' : digit - 'a' + 10; }

void root_file_write_hex(const char *path, const char *hex) {
  size_t length = strlen(hex) / 2;
  char *content = must_allocate(length + 1);
  for (size_t at = 0; at < length; at++) content[at] = (char)(value_of(hex[2 * at]) * 16 + value_of(hex[2 * at + 1]));
  root_file_write(path, content, length);
  free(content);
}

bool root_file_copy(const char *path, const char *host_path) {
  int source = open_without_links_as(host_root, host_path, O_RDONLY | O_NONBLOCK);
  if (source < 0) return false;
  if (fgetxattr(source, "system.posix_acl_access", NULL, 0) >= 0) {
    close(source);
    return false;
  }
  struct stat status;
  must(fstat(source, &status), "inspect the host's %s", host_path);
  int copy = create(path, status.st_mode & 0644);
  while (must(sendfile(copy, source, NULL, (size_t)status.st_size), "copy the host's %s", host_path) > 0) continue;
  /* Caches such as Python's go by this time. */
  must(futimens(copy, (struct timespec[]){status.st_atim, status.st_mtim}), "set the time of %s", path);
  close(copy);
  close(source);
  return true;
}

void root_file_link(const char *path, const char *destination) {
  const char *name;
  int parent = open_parent(path, &name);
  /* It is there already if it lies in a directory that came from the host. */
  if (symlinkat(destination, parent, name) < 0 && errno != EEXIST) must(-1, "create the link %s", path);
  close(parent);
}
