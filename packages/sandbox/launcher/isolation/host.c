#include "host.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/paths.h"

int host_root = AT_FDCWD;

/* Set in a copy of a template. The kernel copies a mount only for a process that is in the mount's namespace. */
static struct mounts host_side = {-1, -1}, sandbox_side;

void mounts_close(struct mounts mounts) {
  close(mounts.namespace);
  close(mounts.root);
}

const char *on_host(const char *path) { return host_root == AT_FDCWD ? path : path + 1; }

bool host_is_attached(void) { return host_side.namespace < 0; }

static void enter(struct mounts mounts) {
  must(setns(mounts.namespace, CLONE_NEWNS), "enter a mount namespace");
  must(fchdir(mounts.root), "enter a namespace's root");
  must(chroot("."), "enter a namespace's root");
}

/* Visits nest, and only the outermost moves the process. */
static int visits;

void host_visit(void) {
  if (visits++ == 0 && !host_is_attached()) enter(host_side);
}

void host_leave(void) {
  if (--visits == 0 && !host_is_attached()) enter(sandbox_side);
}

static int open_root(void) { return must(open("/", O_PATH | O_CLOEXEC), "open the root"); }

struct mounts host_current_mounts(void) {
  int namespace = must(openat(host_root, on_host("/proc/self/ns/mnt"), O_RDONLY | O_CLOEXEC), "open the mount namespace");
  return (struct mounts){namespace, open_root()};
}

void host_unshare_mounts(void) {
  must(unshare(CLONE_NEWNS), "create namespaces");
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
  host_root = open_root();
}

void host_copy_template(struct mounts template, struct mounts host) {
  host_side.namespace = must(fcntl(host.namespace, F_DUPFD_CLOEXEC, 0), "copy a descriptor");
  host_side.root = host_root = must(fcntl(host.root, F_DUPFD_CLOEXEC, 0), "copy a descriptor");
  enter(template);
  must(unshare(CLONE_NEWNS), "create namespaces");
  sandbox_side = host_current_mounts();
}

int host_open(const char *path) { return must(open_without_links(host_root, path), "open the host's %s", path); }

int host_copy_mount(const char *path, unsigned flags) {
  int source = host_open(path);
  host_visit();
  int copy = must(syscall(NR_open_tree, source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | flags), "copy the mount for %s", path);
  host_leave();
  close(source);
  return copy;
}

/* An ordinary user may mount a /proc only in a namespace that has one already. */
int host_new_proc(const char *hidepid) {
  host_visit();
  int context = must(syscall(NR_fsopen, "proc", FSOPEN_CLOEXEC), "mount proc");
  must(syscall(NR_fsconfig, context, FSCONFIG_SET_STRING, "source", "proc", 0), "mount proc");
  if (*hidepid) must(syscall(NR_fsconfig, context, FSCONFIG_SET_STRING, "hidepid", hidepid, 0), "mount proc");
  must(syscall(NR_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), "mount proc");
  int proc = must(syscall(NR_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC), "mount proc");
  host_leave();
  close(context);
  return proc;
}

void host_let_go(void) {
  if (!host_is_attached()) {
    close(host_side.namespace);
    mounts_close(sandbox_side);
  }
  close(host_root);
  host_root = AT_FDCWD;
}
