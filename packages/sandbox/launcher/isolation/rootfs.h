#pragma once
#include "../protocol/plan.h"

/* Replaces this process's root with an empty tmpfs, or with the plan's overlay, and adds what the plan puts there. */
void rootfs_build(const struct plan *plan);

/* Adds the plan's mounts to a root that has been built, or copied from a template. */
void rootfs_add(const struct plan *plan);

/* Opens one of the host's files through a read-only mount, so that not even its owner can change it by the descriptor. */
int rootfs_open_read_only(const char *path);

/* Detaches whatever is left of the host, and makes the root read-only unless the plan says otherwise. */
void rootfs_finish(const struct plan *plan);
