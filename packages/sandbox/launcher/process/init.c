#include "init.h"

#include "../common/fail.h"
#include "../io/file_transfer.h"
#include "../io/listeners.h"
#include "../io/relay.h"
#include "../isolation/cgroup.h"
#include "../isolation/id_maps.h"
#include "../isolation/network.h"
#include "../isolation/privileges.h"
#include "../isolation/rootfs.h"
#include "../monitor/limits_hit.h"
#include "../monitor/quota.h"
#include "../monitor/watch.h"
#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Serves file transfers until another kind of message arrives. Returns false if the worker has gone. */
static bool await_control_message(struct message *message, const struct job *job, int liveness_fd) {
  for (;; message_free(message)) {
    if (!message_await(message, liveness_fd)) return false;
    if (message->type != CONTROL_REQUEST && message->type != CONTROL_DATA) return true;
    file_transfer_serve(message, job->input);
  }
}

/* A LEASE or a STOP may still be on its way for the job that has just ended. */
static void linger(const struct job *job, int liveness_fd) {
  struct message message;
  while (await_control_message(&message, job, liveness_fd) && message.type != CONTROL_DONE) message_free(&message);
}

static int64_t microseconds(struct timeval time) { return time.tv_sec * 1000000 + time.tv_usec; }

static const char *boolean(bool value) { return value ? "true" : "false"; }

/* Reports only measurements. The worker derives the outcome from them. */
static void report(const struct job_exit *job_exit, struct start_failure failure) {
  struct rusage reaped;
  must(getrusage(RUSAGE_CHILDREN, &reaped), "read the job's usage");
  int64_t cpu_us = job_exit->cpu_us >= 0 ? job_exit->cpu_us : microseconds(reaped.ru_utime) + microseconds(reaped.ru_stime);
  int64_t peak_bytes = cgroup_read(METER_PEAK_BYTES);
  int status = job_exit->wait_status;
  int64_t refused_forks = cgroup_read(METER_REFUSED_FORKS);
  /* This comes first, since it also notes the sizes of the workspace's files. */
  struct usage workspace = quota_finish(job_exit->wall_us);
  struct limits_hit hit = limits_hit_finish();

  char json[1024];
  int length = snprintf(json, sizeof json,
      "{\"reason\":\"%s\",\"exitCode\":%d,\"signal\":%d,\"failedStage\":\"%s\",\"errno\":%d,\"wallUs\":%" PRId64
      ",\"cpuUs\":%" PRId64 ",\"peakBytes\":%" PRId64 ",\"oomKills\":%" PRId64 ",\"limitHits\":%" PRId64
      ",\"workspaceBytes\":%" PRId64 ",\"refusedForks\":%" PRId64 ",\"peakThreads\":%" PRId64 ",\"threads\":%" PRId64
      ",\"throttledUs\":%" PRId64 ",\"scratchWasFull\":%s,\"fileIsAtLimit\":%s,\"gotSigxfsz\":%s,\"hadAllFilesOpen\":%s"
      ",\"backgroundKilled\":%d,\"workspaceEntries\":%" PRId64 "}",
      job_exit->reason ? job_exit->reason : "none", WIFEXITED(status) ? WEXITSTATUS(status) : -1,
      WIFSIGNALED(status) ? WTERMSIG(status) : 0, failure.stage ? failure.stage : "none", failure.error,
      job_exit->wall_us, cpu_us, peak_bytes >= 0 ? peak_bytes : (int64_t)reaped.ru_maxrss * 1024,
      cgroup_read(METER_OOM_KILLS), cgroup_read(METER_LIMIT_HITS), workspace.bytes, refused_forks,
      refused_forks > 0 ? cgroup_read(METER_PEAK_THREADS) : -1, hit.threads, job_exit->reason ? cgroup_read(METER_THROTTLED_US) : -1,
      boolean(hit.scratch_was_full), boolean(hit.file_is_at_limit), boolean(hit.got_sigxfsz), boolean(hit.had_all_files_open),
      job_exit->background_killed, workspace.entries);
  message_send(EVENT_REPORT, json, (size_t)length);
}

void init_main(const struct plan *plan, int liveness_fd, enum role role) {
  if (role == ROLE_INIT) {
    id_maps_write_own(plan);
    network_enable_loopback();
    if (plan_find(plan, OP_BECOME_ROOT)) network_open_low_ports();
  }
  namespaces_set_hostname(plan);
  cgroup_create(plan);
  if (role == ROLE_INIT) rootfs_build(plan);
  else rootfs_complete(plan);
  listeners_hand_over(plan);
  quota_open(plan);
  const struct step *stdin_file = plan_find(plan, OP_STDIN_FILE);
  int input = stdin_file ? rootfs_open_read_only(stdin_file->args[0]) : -1;
  rootfs_finish(plan);
  struct job job = job_prepare(plan, input);
  limits_hit_open(plan);
  privileges_keep_only_kill(plan);
  init_serve(&job, liveness_fd);
}

void init_serve(const struct job *job, int liveness_fd) {
  struct message run;
  if (await_control_message(&run, job, liveness_fd) && run.type != CONTROL_DONE) {
    if (run.type != CONTROL_RUN) die("message %u arrived in place of a command", run.type);
    file_transfer_close();
    relay_open(job->output);
    struct job_exit job_exit = watch_job(job, &run, liveness_fd);
    relay_drain();
    report(&job_exit, job_start_failure(job));
    struct plan command = plan_parse(&run);
    if (plan_find(&command, OP_LINGER)) linger(job, liveness_fd);
  }
  _exit(EXIT_SUCCESS);
}
