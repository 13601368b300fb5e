#include "processes.h"

#include "../common/clock.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool processes_any(int parent, const char *name, process_test *test, void *context, int64_t until_us) {
  int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  DIR *all = fd < 0 ? NULL : fdopendir(fd);
  if (!all) return false;
  bool found = false;
  for (const struct dirent *entry; !found && now_us() < until_us && (entry = readdir(all));) {
    if (atoi(entry->d_name) <= 1) continue;
    int directory = openat(fd, entry->d_name, O_PATH | O_CLOEXEC);
    if (directory < 0) continue;
    found = test(directory, context);
    close(directory);
  }
  closedir(all);
  return found;
}

bool process_read(int directory, const char *stat_file, struct process *process) {
  char text[1024] = {0};
  int fd = openat(directory, stat_file, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return false;
  /* "PID (NAME) STATE ...", where the name may have brackets of its own. proc_pid_stat(5) lists the fields. */
  const char *name_end = read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
  close(fd);
  int64_t ticks[4], pages;
  const char *format = ") %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64
      " %*s %*s %d %*s %*s %*s %" SCNd64 " %" SCNu64;
  if (!name_end || sscanf(name_end, format, &process->state, &process->parent, &ticks[0], &ticks[1], &ticks[2], &ticks[3],
      &process->threads, &pages, &process->resident_limit) != 9) return false;
  process->pid = atoi(text);
  process->cpu_us = (ticks[0] + ticks[1] + ticks[2] + ticks[3]) * 1000000 / sysconf(_SC_CLK_TCK);
  process->resident_bytes = pages * sysconf(_SC_PAGESIZE);
  return true;
}

bool process_is_busy(int directory, void *unused) {
  (void)unused;
  struct process process;
  return process_read(directory, "stat", &process) && (process.state == 'R' || process.state == 'D');
}

int64_t process_threads(int directory) {
  struct stat tasks;
  return fstatat(directory, "task", &tasks, 0) == 0 && tasks.st_nlink > 2 ? (int64_t)tasks.st_nlink - 2 : 0;
}

/* From the top, since the lowest free descriptor is always the next to be given out. */
bool process_has_all_files_open(int directory, int64_t limit, int64_t until_us) {
  for (int64_t fd = limit - 1; fd >= 0; fd--) {
    char path[32];
    struct stat link;
    snprintf(path, sizeof path, "fd/%" PRId64, fd);
    if (now_us() >= until_us || fstatat(directory, path, &link, AT_SYMLINK_NOFOLLOW) < 0) return false;
  }
  return true;
}
