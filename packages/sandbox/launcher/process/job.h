/* The job's first process, from fork to exec. */
#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

/* Init's ends of the pipes. */
struct job {
  pid_t pid;
  int command; /* Takes the RUN message. */
  int status;  /* Closes at the exec, so only a failure to get there can appear on it. */
  int input;   /* A file in memory, which becomes stdin if RUN says so. */
  int output[2];
};

/* Why a job could not start in a working sandbox. `stage` is NULL if the job did start. */
struct start_failure {
  const char *stage;
  int error;
};

/* Returns once the process is fully confined and waits for its command. */
struct job job_prepare(const struct plan *plan, int stdin_file /* or -1 */);

void job_start(const struct job *job, const struct message *run);

/* Call this after the process has ended. */
struct start_failure job_start_failure(const struct job *job);
