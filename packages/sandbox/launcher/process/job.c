#include "job.h"

#include "../common/fail.h"
#include "../container/contained.h"
#include "../io/terminal.h"
#include "../isolation/cgroup.h"
#include "../isolation/id_maps.h"
#include "../isolation/privileges.h"
#include "../protocol/events.h"
#include "command.h"
#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const STAGES[] = {[STATUS_CWD] = "cwd", [STATUS_CHANGED] = "changed", [STATUS_EXEC] = "exec"};

struct job *job_new(uint32_t id) {
  struct job *job = must_allocate(sizeof *job);
  *job = (struct job){.id = id, .command = -1, .status = -1, .stdin_file = -1};
  job->relay = (struct relay){.process = id, .input = -1, .output = {-1, -1}};
  job->deadlines = (struct deadlines){.wall_at = INT64_MAX, .meters_at = INT64_MAX, .kill_at = INT64_MAX};
  return job;
}

/* /dev/stdout reopens the pipe, which takes permission. A root job may do so as any of its users. */
static int give_to_job(int fd, const struct plan *sandbox, mode_t mode_for_root) {
  const struct step *identity = plan_require(sandbox, OP_IDENTITY);
  if (plan_find(sandbox, OP_BECOME_ROOT) && fchmod(fd, mode_for_root) < 0) return -1;
  return is_contained ? 0 : fchown(fd, (uid_t)step_number(identity, 0), (gid_t)step_number(identity, 1));
}

static int make_pipe(int *reading, int *writing, const int *own) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return -1;
  *reading = ends[0];
  *writing = ends[1];
  return fcntl(*own, F_SETFL, O_NONBLOCK);
}

static int open_terminal(struct job *job, const struct plan *sandbox, const struct step *size, int *theirs) {
  int ends[2] = {-1, -1}, result = terminal_open(size, ends);
  job->has_terminal = true;
  job->relay.output[0] = ends[0];
  theirs[FD_TERMINAL] = ends[1];
  if (result < 0 || give_to_job(ends[1], sandbox, 0622) < 0) return -1;
  return job->relay.input = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
}

/* `theirs` gets the process's ends, by the numbers that they will have there. */
static int open_streams(struct job *job, const struct plan *sandbox, const struct plan *streams, int *theirs) {
  struct relay *relay = &job->relay;
  if (make_pipe(&theirs[FD_COMMAND], &job->command, &job->command) < 0) return -1;
  if (make_pipe(&job->status, &theirs[FD_STATUS], &job->status) < 0) return -1;
  if ((job->stdin_file = memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0) return -1;
  const struct step *size = plan_find(streams, OP_TERMINAL);
  if (size) return open_terminal(job, sandbox, size, theirs);

  for (int stream = 0; stream < 2; stream++) {
    int *output = &relay->output[stream];
    if (make_pipe(output, &theirs[STDOUT_FILENO + stream], output) < 0 || give_to_job(*output, sandbox, 0622) < 0) return -1;
  }
  if (!plan_find(streams, OP_OPEN_STDIN)) return 0;
  relay->reports_end = job->id == WHOLE_SANDBOX;
  return make_pipe(&theirs[STDIN_FILENO], &relay->input, &relay->input) < 0 ? -1 : give_to_job(relay->input, sandbox, 0644);
}

int job_spawn(struct job *job, const struct plan *sandbox, const struct plan *streams, int stdin_file) {
  int theirs[FD_COUNT];
  for (int fd = 0; fd < FD_COUNT; fd++) theirs[fd] = fd == STDIN_FILENO ? stdin_file : -1;
  pid_t pid = open_streams(job, sandbox, streams, theirs) < 0 ? -1 : cgroup_fork();
  if (pid == 0) {
    message_forget_partial();
    events_forget();
    theirs[FD_STDIN_FILE] = job->stdin_file;
    confine(sandbox, streams, job->id, theirs);
    command_await(job->has_terminal, job->id != WHOLE_SANDBOX);
  }
  int cause = errno;
  for (int fd = 0; fd < FD_COUNT; fd++) {
    if (theirs[fd] >= 0 && theirs[fd] != stdin_file) close(theirs[fd]);
  }
  errno = cause;
  job->pid = pid > 0 ? pid : 0;
  return pid;
}

/* Returns the last status that the process has given, or 0 for none. `fault` gets the text of a failed set-up step. */
static enum status read_status(const struct job *job, int *error, char fault[static 2048]) {
  ssize_t length = read(job->status, fault, 2047), at = 0;
  enum status reached = 0;
  for (; at + 2 <= length && fault[at] >= STATUS_READY && fault[at] <= STATUS_EXEC; at += 2) {
    reached = (enum status)fault[at];
    *error = (unsigned char)fault[at + 1];
  }
  size_t left = length > at ? (size_t)(length - at) : 0;
  memmove(fault, fault + at, left);
  fault[left] = '\0';
  return reached;
}

static enum status await_status(const struct job *job) {
  char fault[2048];
  must(poll(&(struct pollfd){.fd = job->status, .events = POLLIN}, 1, -1), "wait for the job's process");
  enum status reached = read_status(job, &(int){0}, fault);
  if (*fault) die("%s", fault);
  return reached;
}

struct job *job_prepare(const struct plan *plan, int stdin_file) {
  struct job *job = job_new(WHOLE_SANDBOX);
  must(job_spawn(job, plan, plan, stdin_file), "start the job's process");
  enum status reached = await_status(job);
  /* Some kernels kill a process that is forked into a cgroup, if cgroup.kill was ever written in its parent's. */
  if (!reached && cgroup_stop_forking_into()) {
    must(waitpid(job->pid, NULL, 0), "wait for the job's process");
    job_release(job);
    relay_close(&job->relay);
    free(job);
    return job_prepare(plan, stdin_file);
  }
  if (stdin_file >= 0) close(stdin_file);
  if (reached == STATUS_UNMAPPED) {
    id_maps_write_root(plan, job->pid);
    if (plan_find(plan, OP_SESSION)) privileges_keep_root_namespace(job->pid);
    must(write(job->command, "", 1), "wake the job's process");
    reached = await_status(job);
  }
  if (reached != STATUS_READY) die("the job's process died while it was being confined");
  return job;
}

void job_send(struct job *job, const struct message *message) {
  message_append(&job->unsent, message);
  job_flush(job);
}

/* This fails only if the process has been killed, which waiting for it will show. */
void job_flush(struct job *job) { queue_flush(&job->unsent, job->command, write); }

struct start_failure job_start_failure(const struct job *job) {
  char fault[2048];
  struct start_failure failure = {0};
  failure.stage = STAGES[read_status(job, &failure.error, fault)];
  if (*fault) events_add(EVENT_FAULT, job->id, 0, fault, strlen(fault));
  return failure;
}

void job_release(struct job *job) {
  int *const own[] = {&job->command, &job->status, &job->stdin_file};
  for (size_t at = 0; at < sizeof own / sizeof *own; at++) {
    if (*own[at] >= 0) close(*own[at]);
    *own[at] = -1;
  }
  queue_free(&job->unsent);
}
