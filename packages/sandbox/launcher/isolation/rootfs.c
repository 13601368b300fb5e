#include "rootfs.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/paths.h"
#include "overlay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAGE "/tmp"
/* Out of sight once a sandbox has mounted its own /proc, and detached before its job starts. */
#define KEPT "/proc/.host"

static const uint64_t WRITABLE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
static const uint64_t READ_ONLY = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY;
static const uint64_t DEVICE = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;

static int host_root;

static void restrict_mount(int fd, uint64_t attributes, unsigned flags, const char *path) {
  struct mount_attr change = {.attr_set = attributes};
  must(syscall(NR_mount_setattr, fd, "", AT_EMPTY_PATH | flags, &change, sizeof change), "restrict %s", path);
}

/* The copy is restricted, with all its submounts, before it is attached. */
static void attach_copy(int source, int target, uint64_t attributes, const char *path) {
  unsigned clone = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE;
  int copy = must(syscall(NR_open_tree, source, "", clone), "copy the mount for %s", path);
  restrict_mount(copy, attributes, AT_RECURSIVE, path);
  must(syscall(NR_move_mount, copy, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), "mount %s", path);
  close(copy);
}

int rootfs_open_on_host(const char *path) {
  return must(open_without_links(host_root, path), "open the host's %s", path);
}

int rootfs_open_read_only(const char *path) {
  int source = rootfs_open_on_host(path);
  int copy = must(syscall(NR_open_tree, source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH), "copy the mount for stdin");
  restrict_mount(copy, READ_ONLY, 0, "stdin");
  char by_descriptor[32];
  snprintf(by_descriptor, sizeof by_descriptor, "/proc/self/fd/%d", copy);
  int file = must(open(by_descriptor, O_RDONLY | O_CLOEXEC), "open stdin");
  close(copy);
  close(source);
  return file;
}

static void bind_from_host(const char *path, const char *host_path, const char *mode) {
  uint64_t attributes = strcmp(mode, "rw") == 0 ? WRITABLE : strcmp(mode, "device") == 0 ? DEVICE : READ_ONLY;
  int source = rootfs_open_on_host(host_path);
  int target = open_creating(path, is_directory(source));
  attach_copy(source, target, attributes, path);
  close(source);
  close(target);
}

/* mount(2) takes no descriptor, but it does take ".". */
static void mount_on(int target, const char *type, long flags, const char *options, const char *path) {
  must(fchdir(target), "enter %s", path);
  must(mount(type, ".", type, MS_NOSUID | flags, options), "mount %s on %s", type, path);
  must(chdir("/"), "return to the root");
}

static void mount_fresh(const char *path, const char *type, const char *options) {
  long flags = strcmp(type, "tmpfs") == 0 ? MS_NODEV : strcmp(type, "devpts") == 0 ? MS_NOEXEC : MS_NODEV | MS_NOEXEC;
  int target = open_creating(path, true);
  mount_on(target, type, flags, options, path);
  close(target);
}

/* Covers a directory with an empty one, and a file with a device that cannot be opened. */
static void cover_if_present(int root, const char *path) {
  int target = open_without_links(root, path);
  if (target < 0 && errno == ENOENT) return;
  must(target, "open %s", path);
  if (is_directory(target)) {
    mount_on(target, "tmpfs", MS_NODEV | MS_RDONLY, "mode=000,size=4k", path);
  } else {
    int null = rootfs_open_on_host("/dev/null");
    attach_copy(null, target, READ_ONLY, path);
    close(null);
  }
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
  attach_copy(target, target, READ_ONLY, path);
  close(target);
}

static void alias(const char *path, const char *same_as) {
  int source = open_creating(same_as, true), target = open_creating(path, true);
  attach_copy(source, target, WRITABLE, path);
  close(source);
  close(target);
}

static void write_file(const char *path, const char *content) {
  const char *name;
  int parent = open_parent(path, &name);
  int fd = must(openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644), "create %s", path);
  must(write_all(fd, content, strlen(content)) ? 0 : -1, "write %s", path);
  close(fd);
  close(parent);
}

static void make_link(const char *path, const char *destination) {
  const char *name;
  int parent = open_parent(path, &name);
  /* It is there already if it lies in a directory that came from the host. */
  if (symlinkat(destination, parent, name) < 0 && errno != EEXIST) must(-1, "create the link %s", path);
  close(parent);
}

/* A root job may have given the directory away, or closed it. */
static void own(const struct step *step, const struct step *identity) {
  const char *path = step->args[0];
  must(chown(path, (uid_t)step_number(identity, 0), (gid_t)step_number(identity, 1)), "give %s to the job", path);
  must(chmod(path, (mode_t)step_number(step, 1)), "open %s to the job", path);
}

static void run_steps(const struct plan *plan) {
  each_step(step, plan) {
    switch (step->op) {
      case OP_DIRECTORY: close(open_creating(step->args[0], true)); break;
      case OP_FILE: write_file(step->args[0], step->args[1]); break;
      case OP_LINK: make_link(step->args[0], step->args[1]); break;
      case OP_BIND: bind_from_host(step->args[0], step->args[1], step->args[2]); break;
      case OP_MOUNT: mount_fresh(step->args[0], step->args[1], step->args[2]); break;
      case OP_LAYERED: overlay_mount_layers(plan, step, host_root); break;
      case OP_OWN: own(step, plan_require(plan, OP_IDENTITY)); break;
      case OP_ALIAS: alias(step->args[0], step->args[1]); break;
      case OP_HIDE: hide(step); break;
      case OP_MASK: mask(step->args[0]); break;
      case OP_SEAL: seal(step->args[0]); break;
      default: break;
    }
  }
}

static void detach(int mounted, const char *what) {
  must(fchdir(mounted), "enter %s", what);
  must(syscall(SYS_umount2, ".", MNT_DETACH), "detach %s", what);
  must(chdir("/"), "return to the root");
  close(mounted);
}

/*
 * Pivoting first puts the host's own STAGE back in view, and keeps every later path inside the new root. The old root
 * ends up on top of the new one, where no path leads to it.
 */
static void enter_new_root(const struct plan *plan) {
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
  host_root = must(open("/", O_PATH | O_CLOEXEC), "open the old root");
  const struct step *overlay = plan_find(plan, OP_OVERLAY);
  int layer = overlay ? overlay_mount(overlay, host_root, STAGE) : -1;
  if (!overlay) must(mount("tmpfs", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755,size=1m"), "mount the new root");
  must(chdir(STAGE), "enter the new root");
  must(syscall(SYS_pivot_root, ".", "."), "pivot to the new root");
  if (layer >= 0) detach(layer, "the job's layer");
}

void rootfs_finish(const struct plan *plan) {
  detach(host_root, "the old root");
  if (!*host_prefix && !plan_find(plan, OP_WRITABLE_ROOT)) restrict_mount(AT_FDCWD, READ_ONLY, 0, "/");
}

void rootfs_build(const struct plan *plan) {
  enter_new_root(plan);
  run_steps(plan);
}

void rootfs_build_template(const struct plan *template) {
  rootfs_build(template);
  mount_fresh(KEPT, "tmpfs", "mode=700,size=64k");
  host_prefix = KEPT;
  each_step(step, template) {
    if (step->op == OP_KEEP) bind_from_host(on_host(step->args[0]), step->args[0], "rw");
  }
  host_prefix = "";
  rootfs_finish(template);
  host_prefix = KEPT;
}

void rootfs_complete(const struct plan *plan) {
  host_root = must(open(KEPT, O_PATH | O_CLOEXEC), "open what is kept of the host");
  run_steps(plan);
}
