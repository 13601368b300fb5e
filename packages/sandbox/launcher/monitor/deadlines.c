#include "deadlines.h"

#include "../common/clock.h"
#include "../session/pause.h"

#include <signal.h>

/* Whatever grace a job asked for, a cancel must have ended it within two seconds. */
enum { MAX_STOP_GRACE_US = 500 * 1000 };

void deadlines_arm(struct job *job, const struct plan *run) {
  const struct step *step = plan_require(run, OP_DEADLINES);
  struct deadlines *deadlines = &job->deadlines;
  deadlines->started_at = now_us();
  deadlines->wall_at = deadlines->started_at + (int64_t)step_number(step, 0);
  deadlines->cpu_limit_us = (int64_t)step_number(step, 1);
  deadlines->grace_us = (int64_t)step_number(step, 2);
  const struct step *late = plan_find(run, OP_AWAIT_OUTPUT);
  deadlines->output_us = late ? (int64_t)step_number(late, 0) : 0;
  deadlines->meters_at = deadlines->started_at + METER_INTERVAL_US;
  job->state = JOB_RUNNING;
}

void deadlines_stop(struct job *job, const char *reason, int64_t grace_us) {
  struct deadlines *deadlines = &job->deadlines;
  deadlines->kill_at = earlier(deadlines->kill_at, now_us() + grace_us);
  if (deadlines->reason) return;
  deadlines->reason = reason;
  deadlines->stopped_at = now_us();
  if (grace_us == 0) return;
  if (job->id != WHOLE_SANDBOX) {
    job->due_signal = SIGTERM;
    return;
  }
  kill(-1, SIGTERM);
  if (!pause_is_on()) kill(-1, SIGCONT);
}

int64_t deadlines_cancel_grace(const struct job *job) { return earlier(job->deadlines.grace_us, MAX_STOP_GRACE_US); }

int64_t deadlines_next(const struct job *job) {
  const struct deadlines *deadlines = &job->deadlines;
  return earlier(earlier(deadlines->meters_at, deadlines->kill_at), deadlines->reason ? INT64_MAX : deadlines->wall_at);
}
