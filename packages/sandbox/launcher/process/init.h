#pragma once
#include "../isolation/namespaces.h"
#include "job.h"

#include <stdnoreturn.h>

/* PID 1 of one sandbox, for one job or one session. */
noreturn void init_main(const struct plan *plan, int liveness_fd, enum role role);

enum { NO_LIVENESS_FD = -1 };

/* Serves a sandbox that has been built: files go in, the command runs, and files come out. */
noreturn void init_serve(struct job *job, const struct plan *plan, int liveness_fd);
