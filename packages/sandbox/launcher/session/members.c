#include "members.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "../monitor/processes.h"
#include "pause.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

/* So large that a program which does look at the limit takes it for none. */
static const uint64_t FIRST_MARK = 1ull << 62;

/* The session controls how many processes there are, and init must be back in time for the lease. */
enum { MAX_SCAN_US = 200 * 1000 };

void members_join(uint32_t job_id) {
  struct rlimit mark = {FIRST_MARK + job_id, RLIM_INFINITY};
  must(setrlimit(RLIMIT_RSS, &mark), "mark the job's process; the worker must have no hard limit on resident memory");
}

static uint32_t job_of(const struct process *process) {
  uint64_t id = process->resident_limit - FIRST_MARK;
  return id <= UINT32_MAX ? (uint32_t)id : WHOLE_SANDBOX;
}

uint32_t members_job_of(pid_t pid) {
  char path[32];
  struct process process;
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  return process_read(AT_FDCWD, path, &process) ? job_of(&process) : WHOLE_SANDBOX;
}

static bool visit(int directory, void *first) {
  struct process process;
  if (!process_read(directory, "stat", &process)) return false;
  struct job *job = first;
  /* The main process may not have marked itself yet. */
  while (job && job_of(&process) != job->id && process.pid != job->pid) job = job->next;
  if (!job) return false;
  if (job->due_signal) kill(process.pid, job->due_signal);
  if (job->due_signal == SIGTERM && !pause_is_on()) kill(process.pid, SIGCONT);
  job->members.alive += process.state != 'Z' || process.threads > 1;
  job->members.cpu_us += process.cpu_us;
  if (process.resident_bytes > job->members.largest_bytes) job->members.largest_bytes = process.resident_bytes;
  return false;
}

void members_scan(struct job *session) {
  for (struct job *job = session->next; job; job = job->next) job->members = (struct members){0};
  int64_t until_us = now_us() + MAX_SCAN_US;
  processes_any(AT_FDCWD, "/proc", visit, session->next, until_us);
  /* Those that it did not come to may be any job's. */
  bool is_partial = now_us() >= until_us;
  for (struct job *job = session->next; job; job = job->next) job->members.alive += is_partial;
}
