#include "rootfs.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/paths.h"
#include "host.h"
#include "overlay.h"
#include "root_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAGE "/tmp"

/* Each step may hold a descriptor until its turn. */
enum { STEPS_PER_VISIT = 64 };

static const uint64_t WRITABLE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
static const uint64_t READ_ONLY = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY;
static const uint64_t DEVICE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;

static void restrict_mount(int fd, uint64_t attributes, unsigned flags, const char *path) {
  struct mount_attr change = {.attr_set = attributes};
  must(syscall(NR_mount_setattr, fd, "", AT_EMPTY_PATH | flags, &change, sizeof change), "restrict %s", path);
}

static void attach(int detached, int target, const char *path) {
  must(syscall(NR_move_mount, detached, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), "mount %s", path);
  close(detached);
}

/* The copy is restricted, with all its submounts, before it is attached. */
static void attach_restricted(int copy, int target, uint64_t attributes, const char *path) {
  restrict_mount(copy, attributes, AT_RECURSIVE, path);
  attach(copy, target, path);
}

static int copy_mount(int source, const char *path) {
  unsigned clone = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  return must(syscall(NR_open_tree, source, "", clone), "copy the mount for %s", path);
}

int rootfs_open_read_only(const char *path) {
  int copy = host_copy_mount(path, 0);
  restrict_mount(copy, READ_ONLY, 0, "stdin");
  char by_descriptor[32];
  snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", copy);
  int file = must(open(by_descriptor, O_RDONLY | O_CLOEXEC), "open stdin");
  close(copy);
  return file;
}

static void attach_from_host(int copy, const char *path, const char *mode) {
  uint64_t attributes = strcmp(mode, "rw") == 0 ? WRITABLE : strcmp(mode, "device") == 0 ? DEVICE : READ_ONLY;
  int target = open_creating(path, is_directory(copy));
  attach_restricted(copy, target, attributes, path);
  close(target);
}

static void copy_or_bind(const char *path, const char *host_path) {
  if (!root_file_copy(path, host_path)) attach_from_host(host_copy_mount(host_path, 0), path, "r");
}

static void attach_proc(int proc) {
  int target = open_creating("/proc", true);
  attach(proc, target, "/proc");
  close(target);
}

/* mount(2) takes no descriptor, but it does take ".". */
static void mount_on(int target, const char *type, long flags, const char *options, const char *path) {
  must(fchdir(target), "enter %s", path);
  must(mount(type, ".", type, MS_NOSUID | flags, options), "mount %s on %s", type, path);
  must(chdir("/"), "return to the root");
}

static void mount_fresh(const char *path, const char *type, const char *options) {
  long flags = strcmp(type, "tmpfs") == 0 ? MS_NODEV : MS_NOEXEC;
  int target = open_creating(path, true);
  mount_on(target, type, flags, options, path);
  close(target);
}

/* Covers a directory with an empty one, and a file with a device that cannot be opened. */
static void cover_if_present(int root, const char *path) {
  int target = open_without_links(root, path);
  if (target < 0 && errno == ENOENT) return;
  must(target, "open %s", path);
  if (is_directory(target)) mount_on(target, "tmpfs", MS_NODEV | MS_RDONLY, "mode=000,size=4k", path);
  else attach_restricted(host_copy_mount("/dev/null", 0), target, READ_ONLY, path);
  close(target);
}

/* For the sandbox's own /proc, where no job can have planted a link. One cover of each kind is made, and then copied. */
static void mask(const char *path) {
  static const char *covers[2];
  struct stat status;
  int result = lstat(path, &status);
  if (result < 0 && errno == ENOENT) return;
  must(result, "inspect %s", path);
  const char **cover = &covers[S_ISDIR(status.st_mode) ? 1 : 0];
  if (*cover) must(mount(*cover, path, NULL, MS_BIND, NULL), "mask %s", path);
  else cover_if_present(AT_FDCWD, *cover = path);
}

/* If the directory has been moved, covering the old path would leave the files in view at the new one. */
static void hide(const struct step *step) {
  const char *path = step->args[0];
  int directory = must(open_without_links(AT_FDCWD, path), "open %s, which holds the fleet's own files", path);
  struct stat status;
  must(fstat(directory, &status), "inspect %s", path);
  if (status.st_dev != step_number(step, 2) || status.st_ino != step_number(step, 3))
    die("%s, which holds the fleet's own files, has been replaced", path);
  cover_if_present(directory, step->args[1]);
  close(directory);
}

static void seal(const char *path) {
  int target = open_creating(path, true);
  attach_restricted(copy_mount(target, path), target, READ_ONLY, path);
  close(target);
}

static void alias(const char *path, const char *same_as) {
  int source = open_creating(same_as, true), target = open_creating(path, true);
  attach_restricted(copy_mount(source, path), target, WRITABLE, path);
  close(source);
  close(target);
}

/* A root job may have given the directory away, or closed it. */
static void own(const struct step *step) {
  const char *path = step->args[0];
  must(chown(path, (uid_t)step_number(step, 2), (gid_t)step_number(step, 2)), "give %s to the job", path);
  must(chmod(path, (mode_t)step_number(step, 1)), "open %s to the job", path);
}

/* Returns the detached mount that the step attaches, or -1 if it needs none of the host's. */
static int take_from_host(const struct step *step) {
  if (step->op == OP_PROC) return host_new_proc(step->args[0]);
  return step->op == OP_BIND ? host_copy_mount(step->args[1], AT_RECURSIVE) : -1;
}

static void add(const struct plan *plan, const struct step *step, int from_host) {
  switch (step->op) {
    case OP_DIRECTORY: close(open_creating(step->args[0], true)); break;
    case OP_FILE_MOUNT_POINT: close(open_creating(step->args[0], false)); break;
    case OP_FILE: root_file_write(step->args[0], step->args[1], strlen(step->args[1])); break;
    case OP_BINARY_FILE: root_file_write_hex(step->args[0], step->args[1]); break;
    case OP_COPY: copy_or_bind(step->args[0], step->args[1]); break;
    case OP_LINK: root_file_link(step->args[0], step->args[1]); break;
    case OP_BIND: attach_from_host(from_host, step->args[0], step->args[2]); break;
    case OP_MOUNT: mount_fresh(step->args[0], step->args[1], step->args[2]); break;
    case OP_PROC: attach_proc(from_host); break;
    case OP_LAYERED: overlay_mount_layers(plan, step); break;
    case OP_OWN: own(step); break;
    case OP_ALIAS: alias(step->args[0], step->args[1]); break;
    case OP_HIDE: hide(step); break;
    case OP_MASK: mask(step->args[0]); break;
    case OP_SEAL: seal(step->args[0]); break;
    default: break;
  }
}

void rootfs_add(const struct plan *plan) {
  for (const struct step *next = plan->steps, *end = next + plan->count; next < end;) {
    int from_host[STEPS_PER_VISIT] = {-1}, count = 1;
    if (next->op == OP_PROC || next->op == OP_BIND) {
      host_visit();
      for (count = 0; count < STEPS_PER_VISIT && next + count < end; count++) from_host[count] = take_from_host(next + count);
      host_leave();
    }
    for (int at = 0; at < count; at++) add(plan, next++, from_host[at]);
  }
}

static void detach(int mounted, const char *what) {
  must(fchdir(mounted), "enter %s", what);
  must(syscall(SYS_umount2, ".", MNT_DETACH), "detach %s", what);
  must(chdir("/"), "return to the root");
}

/*
 * Pivoting first puts the host's own STAGE back in view, and keeps every later path inside the new root. The old root
 * ends up on top of the new one, where no path leads to it.
 */
void rootfs_build(const struct plan *plan) {
  const struct step *overlay = plan_find(plan, OP_OVERLAY);
  int layer = overlay ? overlay_mount(overlay, STAGE) : -1;
  if (!overlay) must(mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=16m"), "mount the new root");
  must(chdir(STAGE), "enter the new root");
  must(syscall(SYS_pivot_root, ".", "."), "pivot to the new root");
  if (layer >= 0) {
    detach(layer, "the job's layer");
    close(layer);
  }
  rootfs_add(plan);
}

void rootfs_finish(const struct plan *plan) {
  if (host_is_attached()) {
    detach(host_root, "the old root");
    if (!plan_find(plan, OP_WRITABLE_ROOT)) restrict_mount(AT_FDCWD, READ_ONLY, 0, "/");
  }
  host_let_go();
}
