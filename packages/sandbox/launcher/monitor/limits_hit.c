#include "limits_hit.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* The job controls how much there is to scan, so each scan is bounded. */
enum { MAX_SCAN_US = 200 * 1000, MAX_DEPTH = 32 };

static struct limits_hit seen;
static int *scratch, scratch_count;
static int64_t file_limit, open_files_limit, scan_until_us;
static struct timespec started;

void limits_hit_open(const struct plan *plan) {
  scratch = must_allocate(plan->count * sizeof *scratch);
  each_step(step, plan) {
    const char *name = step->args[0];
    if (step->op == OP_SCRATCH) scratch[scratch_count++] = must(open(name, O_RDONLY | O_CLOEXEC), "open %s", name);
    if (step->op == OP_RLIMIT && strcmp(name, "fsize") == 0) file_limit = (int64_t)step_number(step, 1);
    if (step->op == OP_RLIMIT && strcmp(name, "nofile") == 0) open_files_limit = (int64_t)step_number(step, 1);
  }
}

/* File times come from the coarse clock, so the start time must too. */
void limits_hit_arm(void) { must(clock_gettime(CLOCK_REALTIME_COARSE, &started), "read the clock"); }

/* Returns the bytes in use. A total of 0 means that there is no such limit. */
static int64_t check_free_space(int directory) {
  struct statfs space;
  if (fstatfs(directory, &space) < 0) return 0;
  if ((space.f_blocks > 0 && space.f_bavail == 0) || (space.f_files > 0 && space.f_ffree == 0)) seen.scratch_was_full = true;
  return (int64_t)(space.f_blocks - space.f_bfree) * (int64_t)space.f_bsize;
}

void limits_hit_check_scratch(void) {
  for (int at = 0; at < scratch_count; at++) check_free_space(scratch[at]);
}

static bool check_process(int directory, void *unused) {
  (void)unused;
  seen.threads += process_threads(directory);
  if (!seen.had_all_files_open) seen.had_all_files_open = process_has_all_files_open(directory, open_files_limit, scan_until_us);
  return false;
}

void limits_hit_check_processes(int64_t latest_us) {
  scan_until_us = now_us() + MAX_SCAN_US;
  if (latest_us < scan_until_us) scan_until_us = latest_us;
  processes_any(AT_FDCWD, "/proc", check_process, NULL, scan_until_us);
}

/* The exit code is as a shell reports the signal of its last command. */
static bool is_sigxfsz(int wait_status) {
  return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) == SIGXFSZ : WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 128 + SIGXFSZ;
}

void limits_hit_note_exit(int wait_status) { seen.got_sigxfsz |= is_sigxfsz(wait_status); }

struct limits_hit limits_hit_now(int wait_status) {
  bool was_ever_full = seen.scratch_was_full;
  seen.scratch_was_full = false;
  limits_hit_check_scratch();
  struct limits_hit hit = {.scratch_was_full = seen.scratch_was_full, .got_sigxfsz = is_sigxfsz(wait_status)};
  seen.scratch_was_full |= was_ever_full;
  return hit;
}

static bool is_since_start(struct timespec time) {
  return time.tv_sec > started.tv_sec || (time.tv_sec == started.tv_sec && time.tv_nsec >= started.tv_nsec);
}

/* The kernel cuts short the write that would pass the limit, so a file that was stopped has exactly that size. */
void limits_hit_note_file(const struct stat *status) {
  if (started.tv_sec == 0 || file_limit == 0 || !S_ISREG(status->st_mode) || status->st_size != file_limit) return;
  /* Both times are checked, since chmod updates only ctime, and an input file can have an mtime in the future. */
  if (is_since_start(status->st_ctim) && is_since_start(status->st_mtim)) seen.file_is_at_limit = true;
}

static void check_files(int parent, const char *name, dev_t device, int depth) {
  int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  DIR *directory = fd < 0 ? NULL : fdopendir(fd);
  if (!directory) return;
  for (const struct dirent *entry; !seen.file_is_at_limit && now_us() < scan_until_us && (entry = readdir(directory));) {
    struct stat status;
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    if (fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 || status.st_dev != device) continue;
    limits_hit_note_file(&status);
    if (S_ISDIR(status.st_mode) && depth < MAX_DEPTH) check_files(fd, entry->d_name, device, depth + 1);
  }
  closedir(directory);
}

struct limits_hit limits_hit_finish(void) {
  scan_until_us = now_us() + MAX_SCAN_US;
  for (int at = 0; at < scratch_count; at++) {
    struct stat root;
    bool could_hold_one = check_free_space(scratch[at]) >= file_limit && file_limit > 0;
    if (could_hold_one && fstat(scratch[at], &root) == 0) check_files(scratch[at], ".", root.st_dev, 0);
  }
  return seen;
}
