/* The jobs in a session, from SPAWN to their reports. They follow the session itself in its list. */
#pragma once
#include "../process/job.h"

/* A job that cannot be made is reported at once. */
void jobs_spawn(struct job *session, const struct plan *sandbox, const struct message *spawn);

/* NULL if there is none, or it has been reported. */
struct job *jobs_find(struct job *session, uint32_t id);

/*
 * Stops the jobs that are past a deadline, reports those that have ended, and forgets those that need nothing more.
 * Returns when to call it again at the latest.
 */
int64_t jobs_check(struct job *session);

/* For once every process of the session is dead. */
void jobs_end_all(struct job *session);
