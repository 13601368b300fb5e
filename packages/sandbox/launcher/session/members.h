/*
 * Which of a session's processes belong to which job. Each job's process sets its soft limit on resident memory to a
 * number of its own. Linux has ignored that limit since 2.4, every descendant inherits it, whatever becomes of its
 * parent or its process group, and /proc shows it. Unlike a cgroup for each job, this needs no privilege and costs nothing.
 */
#pragma once
#include "../process/job.h"

/* Called in the job's process. */
void members_join(uint32_t job_id);

/* The job that a process belongs to, even if it has ended and is yet to be reaped. WHOLE_SANDBOX if that is unknown. */
uint32_t members_job_of(pid_t pid);

/* Adds up the processes of each of the session's jobs, and sends them the signal that is due. */
void members_scan(struct job *session);
