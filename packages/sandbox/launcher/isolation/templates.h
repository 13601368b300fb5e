/*
 * A template is a mount namespace that holds the read-only part of a root. Each sandbox starts from a copy of one.
 * The launcher keeps those that it has used last, until the host's mounts change.
 */
#pragma once
#include "../protocol/plan.h"
#include "host.h"

struct template {
  struct mounts mounts;
  struct mounts host; /* A private copy of the host's, from which a job's own mounts are taken. */
};

/*
 * For the steps before the base's end-template step, or NULL if it has no such step. Builds it if need be. The step
 * names the template by a digest of those steps and of the version of the host's files.
 */
const struct template *templates_find(const struct plan *base);

void templates_forget_unused(int64_t since_us);
void templates_forget_all(void);
