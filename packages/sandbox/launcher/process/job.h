/*
 * What init knows of one job. A plain job has the id WHOLE_SANDBOX, and every process in the sandbox is its own. A
 * session has that id too, and no command. The jobs in a session have ids from 1.
 */
#pragma once
#include "../io/relay.h"
#include "../isolation/cgroup.h"
#include "../protocol/plan.h"

#include <sys/types.h>

enum job_state {
  JOB_WAITING, /* Its process is confined, or about to be, and waits for a command. */
  JOB_RUNNING,
  JOB_REPORTED,
};

/* Times are microseconds on CLOCK_MONOTONIC, the clock that the worker writes leases in. */
struct deadlines {
  int64_t started_at, stopped_at, wall_at, meters_at, kill_at, grace_us, cpu_limit_us;
  int64_t output_us, output_until; /* How long its other processes may still write once the main one has ended. */
  const char *reason; /* The first reason to stop the job, or NULL if it has had none. */
};

/* The processes of a job in a session, as the last scan found them. */
struct members {
  int alive;
  int64_t cpu_us, largest_bytes;
};

struct job {
  uint32_t id;
  enum job_state state;
  pid_t pid;      /* Of its main process. 0 if it has none, or that has been reaped. */
  int command;    /* Takes the messages for the process, up to RUN. */
  int status;     /* Closes at the exec, so only a failure to get there can appear on it. */
  int stdin_file; /* A file in memory, which becomes stdin if RUN says so. */
  bool has_terminal, is_connection;
  struct queue unsent; /* To `command`. */
  struct relay relay;
  struct deadlines deadlines;
  int64_t meters_at_start[METER_COUNT];
  int wait_status;
  int64_t reaped_cpu_us, reaped_peak_bytes;
  struct members members;
  int due_signal; /* For its members, at the next scan. */
  struct job *next;
};

/* Why a job could not start in a working sandbox. `stage` is NULL if the job did start. */
struct start_failure {
  const char *stage;
  int error;
};

struct job *job_new(uint32_t id);

/*
 * Forks the job's process, which confines itself by `sandbox`. `streams` has the steps that ask for a terminal or an
 * open stdin. Returns -1 with errno set if that cannot be done.
 */
int job_spawn(struct job *job, const struct plan *sandbox, const struct plan *streams, int stdin_file /* or -1 */);

/* Makes a sandbox's first job, and returns once its process is fully confined. */
struct job *job_prepare(const struct plan *plan, int stdin_file /* or -1 */);

/* Passes a message on to the job's process. job_flush goes on with it, once `command` can take more. */
void job_send(struct job *job, const struct message *message);
void job_flush(struct job *job);

/* Call this after the process has ended. */
struct start_failure job_start_failure(const struct job *job);

/* Closes all but the job's output. */
void job_release(struct job *job);
