#include "whole.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "../container/forward.h"
#include "../protocol/events.h"
#include "../session/jobs.h"
#include "deadlines.h"
#include "peak_memory.h"
#include "processes.h"
#include "reap.h"
#include "report.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long processes that are still busy when the main one ends are given to end too. */
enum { MAX_HELPER_WAIT_US = 100 * 1000, HELPER_POLL_US = 1000 };

/* For a session whose processes all sleep, and for one that has none. */
enum { SLEEPING_INTERVAL_US = 250 * 1000, EMPTY_INTERVAL_US = 60 * 1000 * 1000 };

/* How long the quota is still watched after a session was last seen to do anything. */
enum { QUOTA_AFTERMATH_US = 1000 * 1000 };

static struct job *whole;
static bool is_session;
static int64_t lease_at;

static struct {
  int64_t cpu_us, seen_at;
} activity;

/* The requests that wait for the end of a walk. */
static struct queue measuring;

/* Without a cgroup only a plain job's main process can be watched, and only while it lives. */
static int64_t cpu_used_us(void) {
  if (whole->meters_at_start[METER_CPU_US] >= 0) return cgroup_read(METER_CPU_US) - whole->meters_at_start[METER_CPU_US];
  clockid_t clock;
  struct timespec used;
  if (!whole->pid || clock_getcpuclockid(whole->pid, &clock) != 0 || clock_gettime(clock, &used) < 0) return -1;
  return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

/* Checks for limits before stopping the job, since the signs of what it is stuck on vanish when it is signalled. */
static void inspect_and_stop(const char *reason, int64_t grace_us) {
  if (!whole->deadlines.reason) {
    limits_hit_check_scratch();
    limits_hit_check_processes(lease_at);
  }
  deadlines_stop(whole, reason, grace_us);
}

static int64_t meter_interval_us(int64_t now, int64_t cpu_us) {
  if (!is_session) return METER_INTERVAL_US;
  bool has_processes = reap_has_children();
  if (cpu_us < 0 ? has_processes : cpu_us != activity.cpu_us) activity.seen_at = now;
  activity.cpu_us = cpu_us;
  /* Without a meter, a process that sleeps cannot be told from one that writes. */
  int64_t shortest_us = cpu_us < 0 ? 5 * METER_INTERVAL_US : METER_INTERVAL_US;
  return earlier(shortest_us + now - activity.seen_at, has_processes ? SLEEPING_INTERVAL_US : EMPTY_INTERVAL_US);
}

static void check_quota(int64_t now) {
  bool is_quiet = is_session && queue_is_empty(&measuring) && now > activity.seen_at + QUOTA_AFTERMATH_US;
  if (is_quiet && quota_settle(now, activity.seen_at)) return;
  const char *no_room = quota_check(now, !is_session ? now : activity.cpu_us >= 0 ? activity.cpu_us : now / 10);
  if (no_room) deadlines_stop(whole, no_room, 0);
  if (quota_is_busy()) return;
  char text[64];
  for (size_t at = 0; at < measuring.length / sizeof(uint32_t); at++)
    events_add_reply(((uint32_t *)measuring.bytes)[at], 0, text, quota_describe(quota_walked(), text));
  measuring.length = 0;
}

void whole_check(void) {
  struct deadlines *deadlines = &whole->deadlines;
  int64_t now = now_us();
  if (now >= deadlines->meters_at) {
    limits_hit_check_scratch();
    int64_t cpu_us = cpu_used_us();
    deadlines->meters_at = now + meter_interval_us(now, cpu_us);
    if (!is_session) peak_memory_sample();
    /* A session loses only the process that the kernel chose. */
    if (!is_session && cgroup_read(METER_OOM_KILLS) > 0) deadlines_stop(whole, "memory", 0);
    /* The clock is read after the meter, so a lone busy thread whose two limits are equal times out. */
    now = now_us();
    if (cpu_us >= deadlines->cpu_limit_us && now < deadlines->wall_at) inspect_and_stop("cpu", deadlines->grace_us);
  }
  if (now >= deadlines->wall_at) inspect_and_stop("timeout", deadlines->grace_us);
  check_quota(now);
  /* No grace: from this moment another worker may take the job. */
  if (now >= lease_at) deadlines_stop(whole, "lease", 0);
}

int64_t whole_next_deadline(void) { return quota_is_busy() ? 0 : earlier(deadlines_next(whole), lease_at); }

void whole_renew_lease(const struct plan *lease) { lease_at = (int64_t)step_number(plan_require(lease, OP_LEASE), 0); }

void whole_stop(void) { inspect_and_stop("stopped", deadlines_cancel_grace(whole)); }

void whole_expect_activity(void) {
  activity.seen_at = now_us();
  whole->deadlines.meters_at = earlier(whole->deadlines.meters_at, activity.seen_at + METER_INTERVAL_US);
}

void whole_measure(uint32_t request) {
  /* A walk that is under way goes on, or a stream of requests could keep any from ending. */
  if (!quota_is_busy()) quota_begin_walk(now_us());
  queue_add(&measuring, &request, sizeof request);
}

void whole_start(struct job *job, const struct plan *plan, const struct message *run) {
  whole = job;
  is_session = plan_find(plan, OP_SESSION);
  if (!is_session && waitpid(job->pid, NULL, WNOHANG) != 0) die("the job's process was killed before its command arrived");
  struct plan command = plan_parse(run);
  deadlines_arm(job, &command);
  job->meters_at_start[METER_CPU_US] = cgroup_read(METER_CPU_US);
  whole_renew_lease(&command);
  quota_arm(&command);
  limits_hit_arm();
  plan_free(&command);
  if (!is_session && job->deadlines.started_at < lease_at) job_send(job, run);
}

bool whole_is_over(void) {
  if (now_us() >= whole->deadlines.kill_at) return true;
  return is_session ? whole->deadlines.reason && !reap_has_children() : whole->pid == 0;
}

/*
 * A helper process often ends just after the main one, because its pipe has closed or it was signalled, and should not
 * be counted as left running. Two scans in a row must find every process asleep, since one process can wake another
 * that was already scanned.
 */
static void wait_for_helpers(void) {
  int64_t until = earlier(now_us() + MAX_HELPER_WAIT_US, earlier(whole->deadlines.wall_at, lease_at));
  for (int quiet_scans = 0; quiet_scans < 2 && now_us() < until && !quota_check(now_us(), now_us());) {
    pid_t pid = reap_one(whole, WITHOUT_WAITING).pid;
    if (pid < 0) return;
    if (pid == 0) usleep(HELPER_POLL_US);
    quiet_scans = pid > 0 || processes_any(AT_FDCWD, "/proc", process_is_busy, NULL, until) ? 0 : quiet_scans + 1;
  }
  limits_hit_check_processes(lease_at);
}

/* Returns how many of the job's processes this killed. */
static int kill_and_reap_all(void) {
  kill(-1, SIGKILL);
  int killed = 0;
  for (struct reaped child; (child = reap_one(whole, WAITING)).pid > 0;)
    killed += child.pid != forwarder && WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGKILL;
  return killed;
}

void whole_finish(void) {
  struct report report = {.wall_us = now_us() - whole->deadlines.started_at};
  bool has_ended_by_itself = !whole->deadlines.reason;
  if (has_ended_by_itself) wait_for_helpers();
  /* A job is let run on a disk that was full already, so that it can remove files. Its failure is then not its own. */
  if (has_ended_by_itself && whole->wait_status != 0 && quota_disk_is_exhausted()) deadlines_stop(whole, "full", 0);
  int killed = kill_and_reap_all();
  if (has_ended_by_itself) report.background_killed = killed;
  jobs_end_all(whole);

  struct rusage reaped;
  must(getrusage(RUSAGE_CHILDREN, &reaped), "read the job's usage");
  if ((report.cpu_us = cpu_used_us()) < 0) report.cpu_us = microseconds(reaped.ru_utime) + microseconds(reaped.ru_stime);
  int64_t largest_bytes = (int64_t)reaped.ru_maxrss * 1024;
  if ((report.sandbox_peak_bytes = cgroup_read(METER_PEAK_BYTES)) < 0) report.sandbox_peak_bytes = largest_bytes;
  report.peak_bytes = is_session ? report.sandbox_peak_bytes : peak_memory_without_files(report.sandbox_peak_bytes, largest_bytes);
  report.failure = job_start_failure(whole);
  /* This comes first, since it also notes the sizes of the workspace's files. */
  report.workspace = quota_finish(report.wall_us);
  report.hit = limits_hit_finish();
  report_send(whole, &report);
  events_send_all();
}
