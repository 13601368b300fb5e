#pragma once
#include "../protocol/plan.h"

/* The bounding set limits only what an exec can gain, so the zygote empties it once for all its jobs. */
void privileges_empty_bounding_set(void);

/* Leaves the job's process with the plan's uid and gid, no capability, and no way to gain one. */
void privileges_drop(const struct plan *plan);

/*
 * In place of that, for a job that is to be root: it becomes the job's user, and makes a user namespace that owns no
 * other namespace. So root there can do nothing to the sandbox's mounts, its network or its init.
 */
void privileges_enter_own_namespace(const struct plan *plan);

/* Called once init has mapped that namespace's ids. */
void privileges_limit_root(void);

/*
 * Leaves init with only the capability to signal the job. Holding a capability that the job lacks also stops the job
 * from tracing init. From then on, init accesses files as the job's user.
 */
void privileges_keep_only_kill(const struct plan *plan);

/* For measuring a workspace, where a job may have closed directories even to itself. The plan must have a quota. */
void privileges_read_anything(bool wanted);
