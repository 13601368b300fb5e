#include "confine.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/kernel_file.h"
#include "../isolation/cgroup.h"
#include "../isolation/landlock.h"
#include "../isolation/privileges.h"
#include "../isolation/seccomp.h"
#include "../session/members.h"
#include "scheduling.h"
#include "signals.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

static const char *const RLIMITS[RLIM_NLIMITS] = {
    [RLIMIT_CORE] = "core",     [RLIMIT_CPU] = "cpu",     [RLIMIT_FSIZE] = "fsize", [RLIMIT_MSGQUEUE] = "msgqueue",
    [RLIMIT_NICE] = "nice",     [RLIMIT_NOFILE] = "nofile", [RLIMIT_NPROC] = "nproc", [RLIMIT_RTPRIO] = "rtprio",
    [RLIMIT_STACK] = "stack",
};

static void set_rlimit(const struct step *step) {
  for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
    if (!RLIMITS[resource] || strcmp(RLIMITS[resource], step->args[0]) != 0) continue;
    /* Without privilege a hard limit only goes down, so the worker's own is the most that a job can have. */
    struct rlimit limit;
    must(getrlimit(resource, &limit), "read the %s limit", step->args[0]);
    bool chosen_by_job = resource == RLIMIT_NOFILE || resource == RLIMIT_FSIZE ||
        (resource == RLIMIT_STACK && step_number(step, 2) != RLIM_INFINITY);
    if (chosen_by_job && step_number(step, 1) > limit.rlim_max)
      die("the %s limit of %s is above the worker's own hard limit", step->args[0], step->args[1]);
    if (step_number(step, 2) < limit.rlim_max) limit.rlim_max = step_number(step, 2);
    limit.rlim_cur = step_number(step, 1) < limit.rlim_max ? step_number(step, 1) : limit.rlim_max;
    must(setrlimit(resource, &limit), "set the %s limit", step->args[0]);
    return;
  }
  die("the plan has an unknown rlimit: %s", step->args[0]);
}

void confine_set_rlimits(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op == OP_RLIMIT) set_rlimit(step);
  }
}

void confine_report(enum status status) {
  const char record[] = {(char)status, (char)errno};
  write_all(failure_fd, record, sizeof record);
  if (status > STATUS_UNMAPPED) _exit(EXIT_FAILURE);
}

/* The job chooses its directory before the exec, and must not find one of the host's among the descriptors. */
static void keep_only(const int descriptors[FD_COUNT]) {
  int null = must(open("/dev/null", O_RDONLY), "open /dev/null"), copies[FD_COUNT];
  for (int fd = 0; fd < FD_COUNT; fd++)
    copies[fd] = must(fcntl(descriptors[fd] < 0 ? null : descriptors[fd], F_DUPFD, FD_COUNT), "copy a descriptor");
  failure_fd = copies[FD_STATUS];
  for (int fd = 0; fd < FD_COUNT; fd++) must(dup3(copies[fd], fd, fd > STDERR_FILENO ? O_CLOEXEC : 0), "set a descriptor");
  failure_fd = FD_STATUS;
  must(syscall(NR_close_range, FD_COUNT, INT_MAX, 0), "close stray descriptors");
}

static void become_root(const struct plan *plan, int command_pipe) {
  /* A namespace's users together get the limit that its maker had. Set later, it would hold for each user by itself. */
  each_step(step, plan) {
    if (step->op == OP_RLIMIT && strcmp(step->args[0], RLIMITS[RLIMIT_NPROC]) == 0) set_rlimit(step);
  }
  if (!privileges_enter_root_namespace(plan)) return;
  confine_report(STATUS_UNMAPPED);
  must(read(command_pipe, &(char){0}, 1), "wait for init to map the ids");
}

void confine(const struct plan *plan, const struct plan *spawn, uint32_t job_id, const int descriptors[FD_COUNT]) {
  bool is_member = job_id != WHOLE_SANDBOX, is_root = plan_find(plan, OP_BECOME_ROOT) && !plan_find(spawn, OP_ORDINARY_USER);
  failure_fd = descriptors[FD_STATUS];
  if (is_member) {
    members_join(job_id);
    privileges_take_up();
  }
  cgroup_join();
  write_kernel_file(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
  if (is_root) become_root(plan, descriptors[FD_COMMAND]);
  /* Until here the process has capabilities that no job has, so the jobs of a session cannot reach into it. */
  keep_only(descriptors);
  if (is_root) privileges_limit_root();
  else privileges_drop(plan);
  must(setsid(), "start a session");
  signals_restore();
  scheduling_restore();
  landlock_apply(plan);
  /* After the last open, which a low limit on descriptors could refuse. */
  confine_set_rlimits(plan);
  seccomp_apply(plan);
}
