#include "contained.h"

#include "../common/fail.h"
#include "../isolation/cgroup.h"
#include "../monitor/limits_hit.h"
#include "../monitor/quota.h"
#include "../process/init.h"
#include "forward.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_contained;

/* An engine follows links, and a job may have planted one since the worker looked. */
static void check_mounts(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op != OP_EXPECT) continue;
    struct stat status;
    must(stat(step->args[0], &status), "inspect %s", step->args[0]);
    if (status.st_dev != step_number(step, 1) || status.st_ino != step_number(step, 2))
      die("%s is not what the worker asked the engine to mount", step->args[0]);
  }
}

void contained_main(void) {
  is_contained = true;
  if (getpid() != 1) die("the launcher is not the container's first process");
  struct message message;
  if (!message_receive(CONTROL_FD, &message)) _exit(EXIT_SUCCESS);
  struct plan plan = plan_parse(&message);

  check_mounts(&plan);
  cgroup_set_up(&plan);
  quota_open(&plan);
  struct job *job = job_prepare(&plan, -1);
  limits_hit_open(&plan);
  must(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L), "make init undumpable");
  forward_start(&plan);
  init_serve(job, &plan, NO_LIVENESS_FD);
}
