#pragma once
#include "../protocol/plan.h"

/* Replaces this process's root with an empty tmpfs, or with the plan's overlay, and adds what the plan puts there. */
void rootfs_build(const struct plan *plan);

/* The same for a zygote, whose root is then read-only. Only the host paths in the plan's keep steps stay mounted. */
void rootfs_build_template(const struct plan *template);

/* In a copy of the template, adds the mounts that belong to one job. */
void rootfs_complete(const struct plan *plan);

/* An O_PATH descriptor for one of the host's paths, which must have no link in it. */
int rootfs_open_on_host(const char *path);

/* Opens one of the host's files through a read-only mount, so that not even its owner can change it by the descriptor. */
int rootfs_open_read_only(const char *path);

/* Detaches whatever is left of the host, and makes the root read-only unless the plan says otherwise. */
void rootfs_finish(const struct plan *plan);
