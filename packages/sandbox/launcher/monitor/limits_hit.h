/* Signs that a job has reached a limit for which the kernel keeps no count. A job can hide them, but only from its own result. */
#pragma once
#include "../protocol/plan.h"

#include <sys/stat.h>

struct limits_hit {
  bool scratch_was_full, file_is_at_limit, got_sigxfsz, had_all_files_open;
  int64_t threads; /* The total over the job's processes, when they were scanned. */
};

/* Called in init, after the job's process has been forked. */
void limits_hit_open(const struct plan *plan);

/* Call this as the job starts, so that older files are ignored. */
void limits_hit_arm(void);

/* Cheap, and done often, since a program that runs out of room may remove what it wrote. */
void limits_hit_check_scratch(void);

/* Call this before the job's processes are killed. It returns by `latest_us`. */
void limits_hit_check_processes(int64_t latest_us);

void limits_hit_note_exit(int wait_status);
void limits_hit_note_file(const struct stat *status);

/* Call this once the job is dead. */
struct limits_hit limits_hit_finish(void);

/* For a job in a session that has just ended: only what shows at this moment, since the rest may be another job's doing. */
struct limits_hit limits_hit_now(int wait_status);
