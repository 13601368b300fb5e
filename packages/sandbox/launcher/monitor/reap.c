#include "reap.h"

#include "../common/clock.h"
#include "../session/jobs.h"
#include "../session/members.h"
#include "limits_hit.h"

#include <sys/resource.h>
#include <sys/wait.h>

static struct job *owner_of(struct job *whole, pid_t pid) {
  for (struct job *job = whole; job; job = job->next) {
    if (job->pid == pid) return job;
  }
  struct job *member = whole->next ? jobs_find(whole, members_job_of(pid)) : NULL;
  return member ? member : whole;
}

struct reaped reap_one(struct job *whole, enum patience patience) {
  /* The child is only looked at first, since /proc forgets whose it was once it has been reaped. */
  siginfo_t ended = {0};
  if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | __WALL | (patience == WAITING ? 0 : WNOHANG)) < 0) return (struct reaped){-1, 0};
  struct reaped reaped = {ended.si_pid, 0};
  if (reaped.pid == 0) return reaped;

  struct job *job = owner_of(whole, reaped.pid);
  struct rusage used;
  /* A process that asked to be traced reports its stops here too. */
  if (wait4(reaped.pid, &reaped.status, WNOHANG | __WALL, &used) <= 0 || WIFSTOPPED(reaped.status)) return reaped;
  limits_hit_note_exit(reaped.status);
  job->reaped_cpu_us += microseconds(used.ru_utime) + microseconds(used.ru_stime);
  if (used.ru_maxrss * 1024 > job->reaped_peak_bytes) job->reaped_peak_bytes = used.ru_maxrss * 1024;
  if (reaped.pid != job->pid) return reaped;
  job->wait_status = reaped.status;
  job->pid = 0;
  return reaped;
}

bool reap_has_children(void) { return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0; }
