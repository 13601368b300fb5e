/* The sandbox as a whole, whether it is a plain job or a session: its lease, its cgroup's meters and its quota. */
#pragma once
#include "../process/job.h"

void whole_start(struct job *whole, const struct plan *plan, const struct message *run);

/* Stops the sandbox if it has passed a deadline or a limit. */
void whole_check(void);
int64_t whole_next_deadline(void);

void whole_renew_lease(const struct plan *lease);

/* As the worker has asked. */
void whole_stop(void);

/* A session's meters are read less and less often while nothing happens in it. This says that something will. */
void whole_expect_activity(void);

/* Answers the request once the workspace has been walked. */
void whole_measure(uint32_t request);

bool whole_is_over(void);

/* Kills and reaps every process, and reports. */
void whole_finish(void);
