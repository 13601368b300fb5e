/* The first half of a job's process, from the fork until it has lost every privilege. */
#pragma once
#include "../protocol/plan.h"

/* The only descriptors that the process keeps, after its three streams. They close at the exec. */
enum { FD_COMMAND = 3, FD_STATUS, FD_STDIN_FILE, FD_TERMINAL, FD_COUNT };

/* The first byte of a record on the status pipe. The second is an errno. Anything else is the text of a failed step. */
enum status { STATUS_READY = 1, STATUS_UNMAPPED, STATUS_CWD, STATUS_CHANGED, STATUS_EXEC };

/* Ends the process if the status is a failure. */
void confine_report(enum status status);

/* `descriptors` has what is to become each of its descriptors, or -1 for /dev/null. `spawn` has the job's own steps. */
void confine(const struct plan *plan, const struct plan *spawn, uint32_t job_id, const int descriptors[FD_COUNT]);

void confine_set_rlimits(const struct plan *plan);
