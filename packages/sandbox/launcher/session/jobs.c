#include "jobs.h"

#include "../common/clock.h"
#include "../io/connection.h"
#include "../monitor/deadlines.h"
#include "../monitor/reap.h"
#include "../monitor/report.h"
#include "../monitor/quota.h"
#include "members.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>

/* Of the jobs that have ended, and whose output a background process still holds. Beyond this the oldest is closed. */
enum { MAX_LINGERING = 256 };

/* A job's own CPU time takes a scan of every process. */
enum { SCAN_INTERVAL_US = 100 * 1000 };

/* Init's time is not counted against the session, so after a scan it rests for this many times as long. */
enum { REST_FACTOR = 4, MAX_REST_US = 400 * 1000 };

static int64_t rested_at;

static int64_t later(int64_t one, int64_t other) { return one > other ? one : other; }

static void finish(struct job *job, struct start_failure failure, struct members left) {
  int64_t started_at = job->deadlines.started_at;
  if (job->wait_status != 0 && quota_disk_is_exhausted()) deadlines_stop(job, "full", 0);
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
static bool may_be_past_cpu_limit(const struct job *job) {
  int64_t sessions = cgroup_read(METER_CPU_US);
  return sessions < 0 || sessions - job->meters_at_start[METER_CPU_US] >= job->deadlines.cpu_limit_us;
}

/* For a connection, which has no processes. */
static void check_connection(struct job *job, int64_t now) {
  struct deadlines *deadlines = &job->deadlines;
  deadlines->meters_at = INT64_MAX;
  if (now >= deadlines->wall_at) deadlines_stop(job, "timeout", 0);
  if (relay_has_output(&job->relay) && now < deadlines->kill_at) return;
  int error = deadlines->reason ? 0 : job->relay.error;
  finish(job, (struct start_failure){error ? "relay" : NULL, error}, (struct members){0});
}

static bool needs_scan(struct job *job, int64_t now) {
  struct deadlines *deadlines = &job->deadlines;
  if (job->pid && now >= deadlines->wall_at) deadlines_stop(job, "timeout", deadlines->grace_us);
  if (now >= deadlines->meters_at && !may_be_past_cpu_limit(job)) deadlines->meters_at = now + SCAN_INTERVAL_US;
  /* The grace counts from when SIGTERM is sent. */
  if (job->due_signal == SIGTERM && job->pid) return true;
  /* What a job leaves in the background lives on, unless the job was stopped. */
  bool is_ending = job->pid == 0 || now >= deadlines->kill_at;
  if (is_ending && deadlines->reason) job->due_signal = SIGKILL;
  return is_ending || job->due_signal || now >= deadlines->meters_at;
}

static bool awaits_output(struct job *job, int64_t now) {
  struct deadlines *deadlines = &job->deadlines;
  if (deadlines->reason || job->members.alive == 0 || !relay_has_output(&job->relay)) return false;
  if (!deadlines->output_until) deadlines->output_until = earlier(now + deadlines->output_us, deadlines->wall_at);
  deadlines->meters_at = earlier(deadlines->output_until, now + SCAN_INTERVAL_US);
  return now < deadlines->output_until;
}

static void act_on_scan(struct job *job, int64_t now) {
  struct deadlines *deadlines = &job->deadlines;
  if (job->pid == 0 && awaits_output(job, now)) return;
  if (job->pid == 0 && (!deadlines->reason || job->members.alive == 0)) return finish(job, job_start_failure(job), job->members);
  if (job->pid == 0 || now >= deadlines->kill_at) deadlines->kill_at = now + 1000;
  if (job->state != JOB_RUNNING) return;
  deadlines->meters_at = now + SCAN_INTERVAL_US;
  if (job->reaped_cpu_us + job->members.cpu_us >= deadlines->cpu_limit_us) deadlines_stop(job, "cpu", deadlines->grace_us);
}

static bool is_unreported_process(const struct job *job) { return job->state != JOB_REPORTED && !job->is_connection; }

/* One scan serves all the jobs. Returns when the next is wanted, if that is before any job's deadline. */
static int64_t check_jobs(struct job *session) {
  int64_t began = now_us();
  bool is_wanted = false;
  for (struct job *job = session->next; job; job = job->next) {
    if (is_unreported_process(job)) is_wanted |= needs_scan(job, began);
    else if (job->state != JOB_REPORTED) check_connection(job, began);
  }
  if (!is_wanted) return INT64_MAX;
  bool has_processes = reap_has_children();
  if (has_processes && began < rested_at) return rested_at;
  for (struct job *job = session->next; job; job = job->next) {
    if (job->due_signal == SIGTERM) job->deadlines.kill_at += began - job->deadlines.stopped_at;
  }
  if (has_processes) members_scan(session);

  int64_t now = now_us(), next = INT64_MAX;
  rested_at = now + earlier(REST_FACTOR * (now - began), MAX_REST_US);
  for (struct job *job = session->next; job; job = job->next) {
    if (!has_processes) job->members = (struct members){0};
    job->due_signal = 0;
    if (is_unreported_process(job)) act_on_scan(job, now);
    if (is_unreported_process(job) && job->due_signal) next = rested_at;
  }
  return next;
}

int64_t jobs_check(struct job *session) {
  int64_t next = check_jobs(session);
  int lingering = 0;
  for (struct job **link = &session->next, *job; (job = *link);) {
    /* A deadline that has passed is waiting for the next scan. */
    if (job->state != JOB_REPORTED) next = earlier(next, later(deadlines_next(job), job->is_connection ? 0 : rested_at));
    if (job->state != JOB_REPORTED || (relay_has_output(&job->relay) && ++lingering <= MAX_LINGERING)) {
      link = &job->next;
      continue;
    }
    *link = job->next;
    relay_close(&job->relay);
    free(job);
  }
  return next;
}

void jobs_end_all(struct job *session) {
  for (struct job *job = session->next; job; job = job->next) {
    if (job->state == JOB_REPORTED) continue;
    if (!job->deadlines.reason) job->deadlines.reason = "session";
    finish(job, job_start_failure(job), (struct members){0});
  }
}
