/* Init's loop while anything runs. It never blocks on a job or on the worker, so every deadline holds. */
#pragma once
#include "../process/job.h"

/* Starts the job or the session, and returns once every process in the sandbox is dead and reported. */
void watch_sandbox(struct job *whole, const struct plan *plan, const struct message *run, int liveness_fd);
