/* The job's processes, as init sees them in /proc. One that has made itself undumpable may be hidden there. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process {
  pid_t pid, parent;
  char state;
  int threads;
  int64_t cpu_us; /* With that of the children that it has reaped. */
  int64_t resident_bytes;
  uint64_t resident_limit;
};

typedef bool process_test(int directory, void *context);

/*
 * Gives `test` each process's directory until it returns true. False if it never does, or not before `until_us`.
 * `name` is /proc, or the directory of one process's threads.
 */
bool processes_any(int parent, const char *name, process_test *test, void *context, int64_t until_us);

/* False if the process has gone. */
bool process_read(int directory, const char *stat_file, struct process *process);

/* True if the process is running, or waiting for a core or a disk. */
process_test process_is_busy;

int64_t process_threads(int directory);

/* True if it holds every descriptor below `limit`. */
bool process_has_all_files_open(int directory, int64_t limit, int64_t until_us);
