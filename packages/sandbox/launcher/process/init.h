#pragma once
#include "../isolation/templates.h"
#include "job.h"

#include <stdnoreturn.h>

/*
 * PID 1 of one sandbox, for one job or one session. It builds the base, and then waits for a PREPARE on `liveness_fd`,
 * by when `launcher`, a pidfd, is in the network namespace to join. Without a template it builds the whole root.
 */
noreturn void init_main(const struct plan *base, const struct template *template, int launcher, int liveness_fd);

enum { NO_LIVENESS_FD = -1 };

/* Serves a sandbox that has been built: files go in, the command runs, and files come out. */
noreturn void init_serve(struct job *job, const struct plan *plan, int liveness_fd);
