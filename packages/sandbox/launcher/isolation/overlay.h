/* Copy-on-write directories: an image or a job's inputs, under a layer that takes the job's changes. */
#pragma once
#include "../protocol/plan.h"

/*
 * The layer is the step's directory on the host, or if it names none, a new tmpfs. Returns -1, or a descriptor for that
 * tmpfs, which is left mounted on `target` beneath the overlay.
 */
int overlay_mount(const struct step *step, const char *target);

/* Shows the plan's layers at the step's path. Changes go to the step's directory on the host, or to the tmpfs at that path. */
void overlay_mount_layers(const struct plan *plan, const struct step *layered);
