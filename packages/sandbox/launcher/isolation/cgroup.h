/* The plan spells out every path and value, so v1 and v2 look the same here. */
#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

enum meter {
  METER_CPU_US, METER_OOM_KILLS, METER_LIMIT_HITS, METER_PEAK_BYTES, METER_REFUSED_FORKS, METER_PEAK_THREADS, METER_THROTTLED_US,
  /* Last, since they are slow to read and no job in a session needs them. */
  METER_FILE_BYTES, METER_ANON_BYTES, METER_COUNT
};

/* Called in init, while the host's files are in reach. Init itself stays out, so no limit can starve or kill it. */
void cgroup_set_up(const struct plan *plan);

/* Once everything is set up. It closes the cgroup's directories, from which a path leads to the host's files. */
void cgroup_let_go(void);

/* As fork, but the child begins in the job's cgroup if the plan and the kernel allow that. */
pid_t cgroup_fork(void);

/* False if that changes nothing. */
bool cgroup_stop_forking_into(void);

/* Called in the job's process. */
void cgroup_join(void);

/* -1 if the plan has no such meter, or the kernel lacks an optional one. */
int64_t cgroup_read(enum meter meter);

/* Called in the launcher, once the sandbox is gone. */
void cgroup_remove(const struct plan *plan);
