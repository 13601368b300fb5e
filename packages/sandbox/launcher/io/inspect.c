#include "inspect.h"

#include "../protocol/events.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void inspect_path(const char *path, uint32_t request) {
  char text[128 + PATH_MAX];
  struct stat status;
  if (lstat(path, &status) < 0) return events_add_reply(request, errno, NULL, 0);
  int length = sprintf(text, "%u %" PRIu64 " %" PRIu64 " %" PRId64 " %" PRIu64 " ", status.st_mode, (uint64_t)status.st_dev,
      (uint64_t)status.st_ino, (int64_t)status.st_size, (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec);
  ssize_t more = S_ISLNK(status.st_mode) ? readlink(path, text + length, PATH_MAX) : 0;
  if (more < 0) return events_add_reply(request, errno, NULL, 0);
  events_add_reply(request, 0, text, (size_t)(length + more));
}
