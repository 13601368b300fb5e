/*
 * Maps user and group ids. A job's identity always stands for one id on the host, whether or not the job is root
 * inside, so that it owns the same files either way. The plan's id range, if it has one, is for the image's other users.
 *
 *   in a root job      in the sandbox     on the host, for a worker that is not root
 *   0                  the identity       the worker's own user
 *   1 and up           the id range       that user's subordinate ids
 *
 * For a worker that is root, the ids in the sandbox are those of the host.
 */
#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

/* Moves the launcher of a worker that is not root to a user namespace, for good. The first plan decides its ids. */
void id_maps_enter_namespace(const struct plan *plan);

/* Called in init, for the namespace that a root job's process has made. */
void id_maps_write_root(const struct plan *plan, pid_t job);
