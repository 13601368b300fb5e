#include "init.h"

#include "../common/fail.h"
#include "../io/file_transfer.h"
#include "../io/listeners.h"
#include "../isolation/cgroup.h"
#include "../isolation/id_maps.h"
#include "../isolation/network.h"
#include "../isolation/privileges.h"
#include "../isolation/rootfs.h"
#include "../monitor/limits_hit.h"
#include "../monitor/quota.h"
#include "../monitor/watch.h"
#include "job.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Serves file transfers until another kind of message arrives. Returns false if the worker has gone. */
static bool await_control_message(struct message *message, const struct job *job, int liveness_fd) {
  for (;; message_free(message)) {
    if (!message_await(message, liveness_fd)) return false;
    if (message->type != CONTROL_REQUEST && message->type != CONTROL_DATA) return true;
    file_transfer_serve(message, job->stdin_file, IN_WORKSPACE);
  }
}

/* Other messages may still be on their way for the job that has just ended. */
static void linger(const struct job *job, int liveness_fd) {
  struct message message;
  while (await_control_message(&message, job, liveness_fd) && message.type != CONTROL_DONE) message_free(&message);
}

/* A session's first process has shown that the plan can confine one, and has made root's namespace. It runs nothing. */
static void begin_session(struct job *session) {
  job_release(session);
  relay_close(&session->relay);
  must(waitpid(session->pid, NULL, 0), "wait for the session's first process");
  session->pid = 0;

  /* Init holds a few descriptors for each of the session's jobs. */
  struct rlimit files;
  must(getrlimit(RLIMIT_NOFILE, &files), "read the nofile limit");
  files.rlim_cur = files.rlim_max;
  must(setrlimit(RLIMIT_NOFILE, &files), "raise the nofile limit");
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
  struct job *job = job_prepare(plan, input);
  if (plan_find(plan, OP_SESSION)) begin_session(job);
  limits_hit_open(plan);
  privileges_keep_only_kill(plan);
  init_serve(job, plan, liveness_fd);
}

void init_serve(struct job *job, const struct plan *plan, int liveness_fd) {
  struct message run;
  if (await_control_message(&run, job, liveness_fd) && run.type != CONTROL_DONE) {
    if (run.type != CONTROL_RUN) die("message %u arrived in place of a command", run.type);
    file_transfer_close();
    watch_sandbox(job, plan, &run, liveness_fd);
    struct plan command = plan_parse(&run);
    if (plan_find(&command, OP_LINGER)) linger(job, liveness_fd);
    /* The launcher reads on from where init stops. */
    if (message_is_partly_read()) message_receive(CONTROL_FD, &(struct message){0});
  }
  _exit(EXIT_SUCCESS);
}
