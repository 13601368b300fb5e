#include "file_transfer.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../monitor/quota.h"
#include "../protocol/events.h"
#include "../protocol/plan.h"
#include "tree_entries.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROOT "/workspace"

/* Not blocking, in case a job that shares a host mount has just put a FIFO in a file's place. */
enum { SAFE_OPEN_FLAGS = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, MAX_ENTRY_BYTES = 512 };

static enum reach allowed;
static int file = -1;
static bool is_job_file; /* `file` is an input file, and not the job's stdin. */
static DIR *directory;
static int watcher = -1;

/* The options for writing files, which the worker sets. Files without a time of their own all get the shared time. */
static bool is_forced, has_own_time, has_shared_time;
static int64_t append_at;
static struct timespec own_time, shared_time;

static char reply[256 * 1024];
static size_t reply_length;

static int fail(int error) {
  errno = error;
  return -1;
}

static void release(int fd) {
  int cause = errno;
  if (fd >= 0) close(fd);
  errno = cause;
}

/* For gVisor, which has no openat2. No job's process is alive to swap a name meanwhile. */
static int open_name_by_name(int parent, const char *path, int flags) {
  char name[NAME_MAX + 1];
  size_t length = strcspn(path, "/");
  if (length > NAME_MAX) return fail(ENAMETOOLONG);
  snprintf(name, sizeof name, "%.*s", (int)length, path);
  if (strcmp(name, "..") == 0) return fail(EXDEV);

  struct stat status;
  if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
  if (S_ISLNK(status.st_mode)) return fail(ELOOP);
  int fd = openat(parent, name, (path[length] ? O_PATH : flags) | O_NOFOLLOW | O_CLOEXEC);
  if (fd < 0 || !path[length]) return fd;
  int inner = open_name_by_name(fd, path + length + 1, flags);
  release(fd);
  return inner;
}

static int open_beneath(const char *path, int flags) {
  struct open_how how = {.flags = (uint64_t)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  if (allowed == ANYWHERE && *path == '/') return (int)syscall(NR_openat2, AT_FDCWD, path, &how, sizeof how);
  int root = open(ROOT, O_PATH | O_CLOEXEC);
  if (root < 0) return -1;
  how.resolve |= RESOLVE_BENEATH;
  int fd = (int)syscall(NR_openat2, root, path, &how, sizeof how);
  if (fd < 0 && errno == ENOSYS) fd = open_name_by_name(root, path, flags);
  release(root);
  return fd;
}

static int require_regular(const struct stat *status) {
  if (S_ISREG(status->st_mode)) return 0;
  return fail(S_ISDIR(status->st_mode) ? EISDIR : S_ISLNK(status->st_mode) ? ELOOP : ENXIO);
}

static void describe(const struct stat *status, const char *name) {
  /* The inode matters only if the file has other names. */
  uint64_t inode = S_ISREG(status->st_mode) && status->st_nlink > 1 ? status->st_ino : 0;
  int length = snprintf(reply + reply_length, MAX_ENTRY_BYTES, "%u %" PRId64 " %" PRId64 " %ld %u %u %" PRIu64 " %s",
      status->st_mode, (int64_t)status->st_size, (int64_t)status->st_mtim.tv_sec, status->st_mtim.tv_nsec, status->st_uid,
      status->st_gid, inode, name);
  reply_length += (size_t)length + 1;
}

static int make_directory(int parent, const char *name) {
  struct stat status;
  if (mkdirat(parent, name, 0755) == 0) return 0;
  if (errno != EEXIST || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
  return S_ISDIR(status.st_mode) ? 0 : fail(S_ISLNK(status.st_mode) ? ELOOP : ENOTDIR);
}

/*
 * Each write updates the mtime, so this is called after each. Only a file's owner may set its time, so another user's
 * file keeps the current time.
 */
static int set_time(void) {
  if (!has_own_time && !has_shared_time) {
    /* The file system's clock lags the system's, by which a job's first output would seem older than its inputs. */
    struct stat status;
    if (futimens(file, NULL) < 0 || fstat(file, &status) < 0) return -1;
    shared_time = status.st_mtim;
    has_shared_time = true;
  }
  const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, has_own_time ? own_time : shared_time};
  return futimens(file, times) < 0 && errno != EPERM ? -1 : 0;
}

/* `executable` is "yes", "no" or "same". Whoever may read an executable file may run it. */
static mode_t mode_with(mode_t mode, const char *executable) {
  if (strcmp(executable, mode & S_IXUSR ? "no" : "yes") != 0) return mode;
  return mode & S_IXUSR ? mode & 0666 : mode | S_IXUSR | (mode & 044) >> 2;
}

static int create_file(int parent, const char *name, const char *executable) {
  struct stat old, status;
  bool exists = fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) == 0;
  if (exists && require_regular(&old) < 0) return -1;
  mode_t mode = exists ? old.st_mode & 0777 : 0644;
  if (!(mode & S_IWUSR)) {
    if (!is_forced) return fail(EACCES);
    if (tree_entry_set_mode(parent, name, mode | S_IWUSR) < 0) return -1;
  }
  file = openat(parent, name, O_WRONLY | (append_at ? O_APPEND : O_CREAT | O_TRUNC) | SAFE_OPEN_FLAGS, mode);
  if (file < 0 || fstat(file, &status) < 0 || require_regular(&status) < 0) return -1;
  if (append_at && status.st_size != append_at) return fail(ESTALE);
  mode = mode_with(mode, executable);
  if ((status.st_mode & 0777) != mode && fchmod(file, mode) < 0) return -1;
  is_job_file = true;
  return set_time();
}

static int describe_entry(int parent, const char *name) {
  struct stat status;
  if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0) return -1;
  describe(&status, "");
  return 0;
}

/* For the steps that name a directory and an entry in it. */
static int change_entry(const struct step *step) {
  int parent = open_beneath(step->args[0], O_PATH | O_DIRECTORY);
  if (parent < 0) return -1;
  int result = step->op == OP_PUT ? create_file(parent, step->args[1], step->args[2])
      : step->op == OP_MAKE_DIRECTORY ? make_directory(parent, step->args[1])
      : step->op == OP_ENTRY ? describe_entry(parent, step->args[1])
      : tree_entry_step(step, parent, reply, sizeof reply);
  if (result > 0) reply_length = (size_t)result;
  release(parent);
  return result;
}

/* "force" is "yes" or "no". "append" is the size that the file must have, or 0. "time" is "SECONDS NANOSECONDS" or "shared". */
static int set_option(const char *name, const char *value) {
  if (strcmp(name, "force") == 0) is_forced = strcmp(value, "yes") == 0;
  else if (strcmp(name, "append") == 0) append_at = strtoll(value, NULL, 10);
  else if (strcmp(name, "time") != 0) die("the worker sent an unknown option for files");
  else if ((has_own_time = strcmp(value, "shared") != 0)) {
    char *rest;
    own_time.tv_sec = (time_t)strtoll(value, &rest, 10);
    own_time.tv_nsec = strtol(rest, NULL, 10);
  }
  return 0;
}

static int stat_beneath(const char *path, struct stat *status) {
  int place = open_beneath(path, O_PATH);
  int result = place < 0 ? -1 : fstat(place, status);
  release(place);
  return result;
}

static int stat_path(const char *path) {
  struct stat status;
  if (stat_beneath(path, &status) < 0) return -1;
  describe(&status, "");
  return 0;
}

static int open_for_reading(const char *path) {
  struct stat status;
  if (stat_beneath(path, &status) < 0 || (!S_ISDIR(status.st_mode) && require_regular(&status) < 0)) return -1;

  file = open_beneath(path, O_RDONLY | SAFE_OPEN_FLAGS);
  if (file < 0 || fstat(file, &status) < 0) return -1;
  describe(&status, "");
  if (!S_ISDIR(status.st_mode)) return require_regular(&status);
  if (!(directory = fdopendir(file))) return -1;
  file = -1;
  return 0;
}

/* The next part of what is open. An empty one is its end. */
static int read_more(void) {
  if (!directory) {
    ssize_t count = read(file, reply, sizeof reply);
    if (count > 0) reply_length = (size_t)count;
    return count < 0 ? -1 : 0;
  }
  while (reply_length + MAX_ENTRY_BYTES <= sizeof reply) {
    errno = 0;
    const struct dirent *entry = readdir(directory);
    if (!entry) return errno ? -1 : 0;
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    struct stat status;
    if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) describe(&status, entry->d_name);
    else if (errno != ENOENT) return -1;
  }
  return 0;
}

/* Only in a session, where the process is the job's own and may block. The answer is the number of the watch. */
static int add_watch(const struct step *step) {
  if (allowed != ANYWHERE) return fail(EPERM);
  if (watcher < 0 && (watcher = inotify_init1(IN_CLOEXEC)) < 0) return -1;
  int number = inotify_add_watch(watcher, step->args[0], (uint32_t)step_number(step, 1));
  return number < 0 ? -1 : (int)(reply_length = (size_t)sprintf(reply, "%d", number));
}

static int read_changes(void) {
  ssize_t count = read(watcher, reply, sizeof reply);
  return count < 0 ? -1 : (int)(reply_length = (size_t)count);
}

void file_transfer_close(void) {
  if (directory) closedir(directory);
  release(file);
  directory = NULL;
  file = -1;
  is_job_file = false;
}

static int run_step(const struct step *step, int job_input) {
  if (step->op == OP_MORE) return read_more();
  file_transfer_close();
  switch (step->op) {
    case OP_MAKE_DIRECTORY:
    case OP_PUT:
    case OP_READ_LINK:
    case OP_MAKE_LINK:
    case OP_UNLINK:
    case OP_ENTRY:
    case OP_REMOVE_DIRECTORY:
    case OP_MAKE_WHITEOUT:
    case OP_IS_OPAQUE:
    case OP_ATTRIBUTE: return change_entry(step);
    case OP_STDIN: return file = fcntl(job_input, F_DUPFD_CLOEXEC, 0);
    case OP_OPEN: return open_for_reading(step->args[0]);
    case OP_STAT: return stat_path(step->args[0]);
    case OP_WATCH: return add_watch(step);
    case OP_CHANGES: return read_changes();
    case OP_SET: return set_option(step->args[0], step->args[1]);
    case OP_MEASURE: return (int)(reply_length = quota_describe(quota_measure(), reply));
    default: die("the worker sent an unknown request");
  }
}

void file_transfer_serve(const struct message *message, int job_input, enum reach reach) {
  allowed = reach;
  reply_length = 0;
  bool failed;
  if (message->type == CONTROL_DATA) {
    failed = !write_all(file, message->body, message->length) || (is_job_file && set_time() < 0);
  } else {
    struct step step = plan_parse_step(message);
    failed = run_step(&step, job_input) < 0;
  }
  if (message->request == 0) return (void)must(failed ? -1 : 0, "take the job's input");
  events_add_reply(message->request, failed ? errno : 0, reply, reply_length);
  if (failed) file_transfer_close();
  events_send_all();
}
