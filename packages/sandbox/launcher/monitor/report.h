/* Tells the worker how a job ended. It has only measurements, from which the worker derives the outcome. */
#pragma once
#include "../process/job.h"
#include "limits_hit.h"
#include "quota.h"

struct report {
  struct start_failure failure;
  int64_t wall_us, cpu_us, peak_bytes, sandbox_peak_bytes;
  struct usage workspace;
  struct limits_hit hit;
  int background_killed; /* Processes that outlived a main one which ended by itself. */
};

/* Sends what is left of the job's output first. */
void report_send(struct job *job, const struct report *report);
