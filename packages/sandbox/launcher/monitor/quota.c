#include "quota.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../container/contained.h"
#include "../isolation/host.h"
#include "../isolation/privileges.h"
#include "limits_hit.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_DEPTH = 256, MIN_ENTRY_BYTES = 4096, ENTRIES_AT_ONCE = 256, MAX_UNLINKED = 256 };
enum { POLL_INTERVAL_US = 10 * 1000, MIN_WALK_PAUSE_US = 250 * 1000, WALK_PAUSE_FACTOR = 10, QUIET_PAUSE_FACTOR = 100 };

/* A job can hide files from a walk, so any job is stopped if it eats into this reserve of the filesystem. */
enum { RESERVE_BYTES = 64 << 20, RESERVE_INODES = 1024, EXHAUSTED_BYTES = 1 << 20 };

struct space {
  int64_t bytes, inodes;
};

/* Any of a workspace, what lasts with it, and a layer on disk. Free space is that of the first. */
static int roots[3], root_count;
static int64_t quota;
/* Whether the job has an overlay whose changes count. */
static bool has_layer;

static struct {
  DIR *open[MAX_DEPTH];
  int depth;
  bool has_blind_spot;
  int64_t bytes, entries, began_us, free_before;
} walk;

static struct {
  int64_t allowed, used_at_start, last_measured, poll_at_us, walk_at_us, quiet_walk_at_us, estimate_for_us, estimate_below_bytes;
  struct space at_start;
} job;

static struct space free_space(void) {
  struct statvfs status;
  must(fstatvfs(roots[0], &status), "measure the free space");
  /* Some filesystems have no fixed number of inodes, and say 0. */
  return (struct space){(int64_t)(status.f_bavail * status.f_frsize), status.f_files ? (int64_t)status.f_favail : INT64_MAX};
}

/* A directory that cannot be read counts as a whole quota, or it would be a way to evade the quota. */
static void count_blind_spot(void) {
  if (!walk.has_blind_spot) walk.bytes += quota;
  walk.has_blind_spot = true;
}

static void enter(int parent, const char *name) {
  int fd = walk.depth == MAX_DEPTH ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR *directory = fd < 0 ? NULL : fdopendir(fd);
  if (directory) walk.open[walk.depth++] = directory;
  bool has_gone = walk.depth < MAX_DEPTH && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
  if (!directory && !has_gone) count_blind_spot();
}

static void count_entry(int parent, const char *name) {
  struct stat status;
  if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) return;
  if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
    if (errno != ENOENT) count_blind_spot();
    return;
  }
  limits_hit_note_file(&status);
  int64_t names = S_ISDIR(status.st_mode) || status.st_nlink == 0 ? 1 : (int64_t)status.st_nlink;
  int64_t share = status.st_blocks * 512 / names;
  walk.entries++;
  walk.bytes += share > MIN_ENTRY_BYTES ? share : MIN_ENTRY_BYTES;
  if (S_ISDIR(status.st_mode)) enter(parent, name);
}

static void begin_walk(void) {
  while (walk.depth > 0) closedir(walk.open[--walk.depth]);
  walk.bytes = walk.entries = 0;
  walk.has_blind_spot = false;
  privileges_read_anything(true);
  for (int at = 0; at < root_count; at++) enter(roots[at], ".");
  privileges_read_anything(false);
}

static void continue_walk(void) {
  privileges_read_anything(true);
  for (int done = 0; done < ENTRIES_AT_ONCE && walk.depth > 0; done++) {
    DIR *directory = walk.open[walk.depth - 1];
    const struct dirent *entry = readdir(directory);
    if (entry) count_entry(dirfd(directory), entry->d_name);
    else closedir(walk.open[--walk.depth]);
  }
  privileges_read_anything(false);
}

/* By its file system's type, since an overlay's files show one device or another. */
static bool is_in_layer(const char *directory, const char *name) {
  enum { OVERLAYFS_SUPER_MAGIC = 0x794c7630 };
  char path[PATH_MAX];
  struct statfs status;
  return has_layer && statfs(strcat(strcat(strcpy(path, directory), "/"), name), &status) == 0 &&
      status.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Files that have been removed, and that the job's processes still hold open. */
static int64_t unlinked_bytes(void) {
  ino_t seen[MAX_UNLINKED];
  int count = 0, budget = 16 * ENTRIES_AT_ONCE;
  int64_t bytes = 0;
  struct stat workspace, status;
  must(fstat(roots[0], &workspace), "inspect the workspace");
  privileges_read_anything(true);
  DIR *processes = opendir("/proc");
  for (const struct dirent *process; processes && budget > 0 && (process = readdir(processes));) {
    if (atoi(process->d_name) <= 1) continue;
    char path[sizeof "/proc//fd" + sizeof process->d_name];
    DIR *files = opendir(strcat(strcat(strcpy(path, "/proc/"), process->d_name), "/fd"));
    for (const struct dirent *file; files && count < MAX_UNLINKED && budget-- > 0 && (file = readdir(files));) {
      if (fstatat(dirfd(files), file->d_name, &status, 0) < 0 || status.st_nlink > 0) continue;
      if (status.st_dev != workspace.st_dev && !is_in_layer(path, file->d_name)) continue;
      int at = 0;
      while (at < count && seen[at] != status.st_ino) at++;
      if (at < count) continue;
      seen[count++] = status.st_ino;
      bytes += status.st_blocks * 512;
    }
    if (files) closedir(files);
  }
  if (processes) closedir(processes);
  privileges_read_anything(false);
  return bytes;
}

/* A copy of the one mount, so that nothing mounted below it is counted. In a container, nothing is. */
static int open_one_mount(const char *path) {
  if (is_contained) return must(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
  return must(syscall(NR_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "open %s", path);
}

void quota_open(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op != OP_QUOTA && step->op != OP_QUOTA_ON_HOST) continue;
    if (root_count == sizeof roots / sizeof *roots) die("the plan has too many quotas");
    roots[root_count++] = step->op == OP_QUOTA ? open_one_mount(step->args[0]) : host_copy_mount(step->args[0], 0);
    quota = (int64_t)step_number(step, 1);
  }
  const struct step *overlay = plan_find(plan, OP_OVERLAY), *layered = plan_find(plan, OP_LAYERED);
  has_layer = (overlay && overlay->args[1][0]) || (layered && layered->args[1][0]);
}

size_t quota_describe(struct usage usage, char text[static 64]) {
  return (size_t)sprintf(text, "%" PRId64 " %" PRId64, usage.bytes, usage.entries);
}

struct usage quota_measure(void) {
  if (root_count == 0) return (struct usage){-1, -1};
  for (begin_walk(); walk.depth > 0;) continue_walk();
  return (struct usage){walk.bytes, walk.entries};
}

struct usage quota_finish(int64_t wall_us) {
  if (wall_us >= job.estimate_for_us) return quota_measure();
  struct space left = free_space();
  int64_t bytes = job.at_start.bytes - left.bytes, inodes = job.at_start.inodes - left.inodes;
  int64_t estimate = job.used_at_start + (bytes > 0 ? bytes : 0) + (inodes > 0 ? inodes * MIN_ENTRY_BYTES : 0);
  bool is_doubtful = llabs(bytes) >= job.estimate_below_bytes || estimate > quota || job.last_measured > quota;
  return is_doubtful ? quota_measure() : (struct usage){estimate, -1};
}

void quota_arm(const struct plan *run) {
  if (root_count == 0) return;
  job.last_measured = job.used_at_start = (int64_t)step_number(plan_require(run, OP_USED), 0);
  job.allowed = job.used_at_start > quota ? job.used_at_start : quota;
  const struct step *estimate = plan_find(run, OP_ESTIMATE);
  job.estimate_for_us = estimate ? (int64_t)step_number(estimate, 0) : 0;
  job.estimate_below_bytes = estimate ? (int64_t)step_number(estimate, 1) : 0;
  job.at_start = free_space();
  walk.free_before = job.at_start.bytes;
}

static const char *advance(int64_t now_us, int64_t active_us) {
  continue_walk();
  if (walk.depth == 0) walk.bytes += unlinked_bytes();
  if (walk.bytes > job.allowed) {
    /* A directory that is moved during a walk can be counted twice, so one walk alone proves nothing. */
    bool space_agrees = job.used_at_start + (job.at_start.bytes - free_space().bytes) > job.allowed;
    if (space_agrees || job.last_measured > job.allowed) return "disk";
  }
  if (walk.depth > 0) return NULL;
  job.last_measured = walk.bytes;
  job.quiet_walk_at_us = now_us + QUIET_PAUSE_FACTOR * (now_us - walk.began_us);
  job.walk_at_us = active_us + MIN_WALK_PAUSE_US + WALK_PAUSE_FACTOR * (now_us - walk.began_us);
  return NULL;
}

void quota_begin_walk(int64_t now_us) {
  if (root_count == 0) return;
  walk.began_us = now_us;
  walk.free_before = free_space().bytes;
  begin_walk();
}

const char *quota_check(int64_t now_us, int64_t active_us) {
  if (root_count == 0) return NULL;
  if (now_us >= job.poll_at_us) {
    if (job.poll_at_us == 0) job.walk_at_us = active_us + MIN_WALK_PAUSE_US;
    job.poll_at_us = now_us + POLL_INTERVAL_US;
    struct space left = free_space();
    if (left.bytes < RESERVE_BYTES && left.bytes < job.at_start.bytes) return "full";
    if (left.inodes < RESERVE_INODES && left.inodes < job.at_start.inodes) return "full";

    bool may_be_over = job.last_measured > job.allowed || job.last_measured + (walk.free_before - left.bytes) > job.allowed;
    if (walk.depth == 0 && (may_be_over || active_us >= job.walk_at_us)) quota_begin_walk(now_us);
  }
  return walk.depth > 0 ? advance(now_us, active_us) : NULL;
}

bool quota_settle(int64_t now_us, int64_t active_at_us) {
  if (walk.depth == 0 && walk.began_us < active_at_us && now_us >= job.quiet_walk_at_us) quota_begin_walk(now_us);
  return walk.depth == 0 && job.last_measured <= job.allowed;
}

struct usage quota_latest(void) {
  if (root_count == 0) return (struct usage){-1, -1};
  int64_t taken_since = walk.free_before - free_space().bytes;
  return (struct usage){job.last_measured + (taken_since > 0 ? taken_since : 0), -1};
}

struct usage quota_walked(void) { return root_count == 0 ? quota_latest() : (struct usage){walk.bytes, walk.entries}; }

bool quota_is_busy(void) { return walk.depth > 0; }

bool quota_disk_is_exhausted(void) {
  if (root_count == 0) return false;
  struct space left = free_space();
  return left.bytes < EXHAUSTED_BYTES || left.inodes == 0;
}
