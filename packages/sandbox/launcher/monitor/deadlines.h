/* When one job is to be stopped, and stopping it: first with SIGTERM, and after its grace with SIGKILL. */
#pragma once
#include "../process/job.h"

/* Init polls the meters, because a cgroup has no alarm for CPU time, and v1's OOM killer kills only one process. */
enum { METER_INTERVAL_US = 20 * 1000 };

void deadlines_arm(struct job *job, const struct plan *run);

/* Only the first reason counts. Whoever watches the job kills it once `kill_at` has come. */
void deadlines_stop(struct job *job, const char *reason, int64_t grace_us);

/* The grace for a job that the worker has asked to stop. */
int64_t deadlines_cancel_grace(const struct job *job);

/* The next time at which there is something to do for the job. */
int64_t deadlines_next(const struct job *job);
