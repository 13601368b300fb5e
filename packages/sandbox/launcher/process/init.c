#include "init.h"

#include "../common/fail.h"
#include "../io/file_transfer.h"
#include "../io/listeners.h"
#include "../isolation/cgroup.h"
#include "../isolation/network.h"
#include "../isolation/privileges.h"
#include "../isolation/rootfs.h"
#include "../monitor/limits_hit.h"
#include "../monitor/quota.h"
#include "../monitor/watch.h"
#include "job.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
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

/* Builds what does not depend on the job. Returns the steps that were not the template's. */
static struct plan build_base(const struct plan *base, const struct template *template) {
  struct plan rest = template ? plan_after(base, plan_require(base, OP_END_TEMPLATE)) : *base;
  if (template) host_copy_template(template->mounts, template->host);
  else host_unshare_mounts();
  /* These close only init's copies of the launcher's descriptors. */
  templates_forget_all();
  network_forget_all();

  const char *hostname = plan_require(&rest, OP_HOSTNAME)->args[0];
  must(sethostname(hostname, strlen(hostname)), "set the host name");
  cgroup_set_up(&rest);
  if (template) rootfs_add(&rest);
  else rootfs_build(&rest);
  return rest;
}

void init_main(const struct plan *base, const struct template *template, int launcher, int liveness_fd) {
  struct plan shared = build_base(base, template);
  struct message prepare;
  if (!message_receive(liveness_fd, &prepare)) _exit(EXIT_SUCCESS);
  struct plan own = plan_parse(&prepare), joined = plan_join(&shared, &own), *plan = &joined;

  must(setns(launcher, CLONE_NEWNET), "enter the job's network namespace");
  close(launcher);
  cgroup_set_up(&own);
  cgroup_let_go();
  rootfs_add(&own);
  listeners_open(plan);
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
    listeners_finish();
    struct plan command = plan_parse(&run);
    if (plan_find(&command, OP_LINGER)) linger(job, liveness_fd);
    /* The launcher reads on from where init stops. */
    if (message_is_partly_read()) message_receive(CONTROL_FD, &(struct message){0});
  }
  _exit(EXIT_SUCCESS);
}
