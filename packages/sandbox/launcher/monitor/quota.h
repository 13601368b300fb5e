/*
 * Enforces a persistent workspace's quota by adding up its files, which works on any filesystem and needs no privilege.
 * The walk is incremental, and starts early when the filesystem's free space has fallen by what is left of the quota.
 */
#pragma once
#include "../protocol/plan.h"

/* Called in init, while the host's files are in view. */
void quota_open(const struct plan *plan);

/* `bytes` is -1 if the plan has no quota, and `entries` is -1 unless the files were counted. */
struct usage {
  int64_t bytes, entries;
};

/* Blocks for as long as the walk takes, so no process of a job may be alive. */
struct usage quota_measure(void);

/* "BYTES ENTRIES", as the worker reads it. Returns the length. */
size_t quota_describe(struct usage usage, char text[static 64]);

/*
 * For a job that has ended. If its plan allows an estimate and nothing speaks against one, the usage is worked out from
 * the change in free space, so that the job does not pay for files that it never touched.
 */
struct usage quota_finish(int64_t wall_us);

/* Records the usage and the free space just before a job starts. */
void quota_arm(const struct plan *run);

/*
 * Does a short piece of the work. Returns the reason to stop the job, or NULL. Walks are spaced by `active_us`, a clock
 * that may run slowly while a session does little.
 */
const char *quota_check(int64_t now_us, int64_t active_us);

/* For measuring while processes run: quota_check goes on with the walk, and quota_walked has its result. */
void quota_begin_walk(int64_t now_us);
struct usage quota_walked(void);

/* An estimate from the last walk, and from the free space that has gone since. */
struct usage quota_latest(void);

/* True during a walk, when init must not sleep. */
bool quota_is_busy(void);

/*
 * For a session that has been quiet since `active_at_us`. Space that other programs freed can hide what it wrote, so
 * this begins one last walk. True if there is nothing more to check.
 */
bool quota_settle(int64_t now_us, int64_t active_at_us);

/* True if the disk has so little room that a write may just have failed. */
bool quota_disk_is_exhausted(void);
