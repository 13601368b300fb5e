#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

/* The bounding set limits only what an exec can gain, so the launcher empties it once for all its jobs. */
void privileges_empty_bounding_set(void);

/* Leaves the job's process with the plan's uid and gid, no capability, and no way to gain one. */
void privileges_drop(const struct plan *plan);

/*
 * In place of that, for a job that is to be root: it becomes the job's user, and enters a user namespace that owns no
 * other namespace. So root there can do nothing to the sandbox's mounts, its network or its init. Returns true if the
 * namespace is new, and init has yet to map its ids.
 */
bool privileges_enter_root_namespace(const struct plan *plan);

/* Called in a session's init, so that later jobs enter the namespace that this process has made. */
void privileges_keep_root_namespace(pid_t first_process);

/* Called once that namespace's ids are mapped. */
void privileges_limit_root(void);

/*
 * Leaves init with only the capability to signal the job. Holding a capability that the job lacks also stops the job
 * from tracing init. From then on, init accesses files as the job's user.
 */
void privileges_keep_only_kill(const struct plan *plan);

/* A session's init also keeps, unused, what a new process needs in order to confine itself. That process calls this. */
void privileges_take_up(void);

/* For a session's init, while it forks a process into the cgroup. Any other init has yet to give that up. */
void privileges_write_cgroups(bool wanted);

/* For measuring a workspace, where a job may have closed directories even to itself. The plan must have a quota. */
void privileges_read_anything(bool wanted);
