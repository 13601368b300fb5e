#include "jobs.h"

#include "../common/clock.h"
#include "../io/connection.h"
#include "../monitor/deadlines.h"
#include "../monitor/reap.h"
#include "../monitor/report.h"
#include "members.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

/* Of the jobs that have ended, and whose output a background process still holds. Beyond this the oldest is closed. */
enum { MAX_LINGERING = 256 };

/* A job's own CPU time takes a scan of every process. */
enum { SCAN_INTERVAL_US = 100 * 1000 };

static void finish(struct job *job, struct start_failure failure, struct members left) {
  int64_t started_at = job->deadlines.started_at;
  report_send(job, &(struct report){
      .failure = failure,
      .wall_us = started_at ? now_us() - started_at : 0,
      .cpu_us = job->reaped_cpu_us + left.cpu_us,
      .peak_bytes = job->reaped_peak_bytes > left.largest_bytes ? job->reaped_peak_bytes : left.largest_bytes,
      .workspace = quota_latest(),
      .hit = limits_hit_now(job->wait_status),
  });
  job_release(job);
  /* This hangs the terminal up, as the end of an ssh connection does. */
  if (job->has_terminal || job->is_connection) relay_close(&job->relay);
}

static int open_connection(struct job *job, const struct step *step) {
  job->is_connection = true;
  job->relay.output[0] = connection_open((uint16_t)step_number(step, 0));
  return job->relay.output[0] < 0 ? -1 : (job->relay.input = fcntl(job->relay.output[0], F_DUPFD_CLOEXEC, 0));
}

void jobs_spawn(struct job *session, const struct plan *sandbox, const struct message *spawn) {
  struct plan streams = plan_parse(spawn);
  struct job *job = job_new(spawn->process);
  job->next = session->next;
  session->next = job;

  const struct step *port = plan_find(&streams, OP_CONNECT);
  if ((port ? open_connection(job, port) : job_spawn(job, sandbox, &streams, -1)) < 0) {
    finish(job, (struct start_failure){port ? "connect" : "spawn", errno}, (struct members){0});
  } else if (port) {
    deadlines_arm(job, &streams);
  }
  plan_free(&streams);
}

struct job *jobs_find(struct job *session, uint32_t id) {
  struct job *job = session;
  while (job && job->id != id) job = job->next;
  return job && job->state != JOB_REPORTED ? job : NULL;
}

/* The session's meter has all the job's time and more, so there is no need to scan until that has reached the limit. */
static bool is_past_cpu_limit(struct job *job, int64_t now) {
  struct deadlines *deadlines = &job->deadlines;
  deadlines->meters_at = job->is_connection ? INT64_MAX : now + SCAN_INTERVAL_US;
  int64_t sessions = cgroup_read(METER_CPU_US);
  if (job->is_connection || (sessions >= 0 && sessions - job->meters_at_start[METER_CPU_US] < deadlines->cpu_limit_us)) return false;
  return job->reaped_cpu_us + members_scan(job, 0).cpu_us >= deadlines->cpu_limit_us;
}

static void check_job(struct job *job) {
  struct deadlines *deadlines = &job->deadlines;
  int64_t now = now_us();
  bool has_main = job->is_connection ? relay_has_output(&job->relay) : job->pid != 0;
  if (has_main && now >= deadlines->wall_at) deadlines_stop(job, "timeout", deadlines->grace_us);
  if (has_main && now >= deadlines->meters_at && is_past_cpu_limit(job, now)) deadlines_stop(job, "cpu", deadlines->grace_us);
  if (has_main && now < deadlines->kill_at) return;

  /* What a job leaves in the background lives on, unless the job was stopped. */
  struct members left = job->is_connection || !reap_has_children() ? (struct members){0} : members_scan(job, deadlines->reason ? SIGKILL : 0);
  if (job->pid == 0 && (!deadlines->reason || left.alive == 0)) finish(job, job_start_failure(job), left);
  else deadlines->kill_at = now_us() + 1000;
}

void jobs_check(struct job *session) {
  int lingering = 0;
  for (struct job **link = &session->next, *job; (job = *link);) {
    if (job->state != JOB_REPORTED) check_job(job);
    if (job->state != JOB_REPORTED || (relay_has_output(&job->relay) && ++lingering <= MAX_LINGERING)) {
      link = &job->next;
      continue;
    }
    *link = job->next;
    relay_close(&job->relay);
    free(job);
  }
}

void jobs_end_all(struct job *session) {
  for (struct job *job = session->next; job; job = job->next) {
    if (job->state == JOB_REPORTED) continue;
    if (!job->deadlines.reason) job->deadlines.reason = "session";
    finish(job, job_start_failure(job), (struct members){0});
  }
}
