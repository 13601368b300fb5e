/* The host's files, which stay in reach of the process that builds a root until it has finished. */
#pragma once
#include <stdbool.h>

/* A mount namespace, and the directory in it that is "/". The two differ in a chroot. */
struct mounts {
  int namespace, root;
};

void mounts_close(struct mounts mounts);

/* For the *at calls, with on_host. AT_FDCWD in a process that has not left the host's mounts. */
extern int host_root;
const char *on_host(const char *path);

/* Moves this process to a private copy of the host's mounts, in which it can build a root from nothing. */
void host_unshare_mounts(void);

/* In place of that, moves it to a copy of `template`. `host` is a private copy of the host's mounts. */
void host_copy_template(struct mounts template, struct mounts host);

/* True if the host's mounts are in this process's own namespace, and have to be detached from it. */
bool host_is_attached(void);

struct mounts host_current_mounts(void);

/* An O_PATH descriptor for one of the host's paths, which must have no link in it. */
int host_open(const char *path);

/* The next two functions each go to the host's mounts and back, which is slow. Calls between these share one trip. */
void host_visit(void);
void host_leave(void);

/* A detached copy of the mount at that path. `flags` is AT_RECURSIVE for the mounts below it too, or 0. */
int host_copy_mount(const char *path, unsigned flags);

/* A detached /proc for this process's PID namespace. `hidepid` is that option's value, or "". */
int host_new_proc(const char *hidepid);

void host_let_go(void);
