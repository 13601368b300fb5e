#include "job.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../common/kernel_file.h"
#include "../container/contained.h"
#include "../isolation/cgroup.h"
#include "../isolation/id_maps.h"
#include "../isolation/landlock.h"
#include "../isolation/privileges.h"
#include "../isolation/seccomp.h"
#include "../monitor/quota.h"
#include "scheduling.h"
#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The first byte on the status pipe. Anything else begins the text of a failed set-up step. */
enum status { STATUS_READY = 1, STATUS_UNMAPPED, STATUS_CWD, STATUS_CHANGED, STATUS_EXEC };
static const char *const STAGES[] = {[STATUS_CWD] = "cwd", [STATUS_CHANGED] = "changed", [STATUS_EXEC] = "exec"};

static const char *const RLIMITS[RLIM_NLIMITS] = {
    [RLIMIT_CORE] = "core",     [RLIMIT_CPU] = "cpu",     [RLIMIT_FSIZE] = "fsize", [RLIMIT_MSGQUEUE] = "msgqueue",
    [RLIMIT_NICE] = "nice",     [RLIMIT_NOFILE] = "nofile", [RLIMIT_NPROC] = "nproc", [RLIMIT_RTPRIO] = "rtprio",
    [RLIMIT_STACK] = "stack",
};

static void set_rlimit(const struct step *step) {
  for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
    if (!RLIMITS[resource] || strcmp(RLIMITS[resource], step->args[0]) != 0) continue;
    /* Without privilege a hard limit only goes down, so the worker's own is the most that a job can have. */
    struct rlimit limit;
    must(getrlimit(resource, &limit), "read the %s limit", step->args[0]);
    bool chosen_by_job = resource == RLIMIT_NOFILE || resource == RLIMIT_FSIZE ||
        (resource == RLIMIT_STACK && step_number(step, 2) != RLIM_INFINITY);
    if (chosen_by_job && step_number(step, 1) > limit.rlim_max)
      die("the %s limit of %s is above the worker's own hard limit", step->args[0], step->args[1]);
    if (step_number(step, 2) < limit.rlim_max) limit.rlim_max = step_number(step, 2);
    limit.rlim_cur = step_number(step, 1) < limit.rlim_max ? step_number(step, 1) : limit.rlim_max;
    must(setrlimit(resource, &limit), "set the %s limit", step->args[0]);
    return;
  }
  die("the plan has an unknown rlimit: %s", step->args[0]);
}

static void set_rlimits(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op == OP_RLIMIT) set_rlimit(step);
  }
}

static void replace_descriptors(int stdout_pipe, int stderr_pipe) {
  must(dup2(must(open("/dev/null", O_RDONLY), "open /dev/null"), STDIN_FILENO), "set stdin");
  must(dup2(stdout_pipe, STDOUT_FILENO), "set stdout");
  must(dup2(stderr_pipe, STDERR_FILENO), "set stderr");
  must(syscall(NR_close_range, 3, INT_MAX, CLOSE_RANGE_CLOEXEC), "close stray descriptors");
}

static void report_status(enum status status) {
  const char record[] = {(char)status, (char)errno};
  write_all(failure_fd, record, sizeof record);
  if (status > STATUS_UNMAPPED) _exit(EXIT_FAILURE);
}

static void become_root(const struct plan *plan, int command_pipe) {
  /* A namespace's users together get the limit that its maker had. Set later, it would hold for each user by itself. */
  each_step(step, plan) {
    if (step->op == OP_RLIMIT && strcmp(step->args[0], RLIMITS[RLIMIT_NPROC]) == 0) set_rlimit(step);
  }
  privileges_enter_own_namespace(plan);
  report_status(STATUS_UNMAPPED);
  must(read(command_pipe, &(char){0}, 1), "wait for init to map the ids");
  privileges_limit_root();
}

static void confine(const struct plan *plan, int command_pipe, int stdout_pipe, int stderr_pipe) {
  /* The job chooses its directory before the exec, and must not find one of the host's among the descriptors. */
  quota_close();
  cgroup_join();
  write_kernel_file("/proc/self/oom_score_adj", "1000");
  if (plan_find(plan, OP_BECOME_ROOT)) become_root(plan, command_pipe);
  else privileges_drop(plan);
  must(setsid(), "start a session");
  signals_restore();
  scheduling_restore();
  replace_descriptors(stdout_pipe, stderr_pipe);
  landlock_apply(plan);
  /* After the last open, which a low limit on descriptors could refuse. */
  set_rlimits(plan);
  seccomp_apply(plan);
}

static char **collect(const struct plan *run, enum op op) {
  char **strings = must_allocate((run->count + 1) * sizeof *strings);
  size_t count = 0;
  each_step(step, run) {
    if (step->op == op) strings[count++] = step->args[0];
  }
  return strings;
}

/* The worker authorised and hashed one file. Another job may have put a different one in its place since. */
static void check_program(const char *program, const struct step *expected) {
  struct stat file;
  if (stat(program, &file) < 0) report_status(STATUS_EXEC);
  uint64_t changed_ns = (uint64_t)file.st_ctim.tv_sec * 1000000000 + (uint64_t)file.st_ctim.tv_nsec;
  if (file.st_dev != step_number(expected, 0) || file.st_ino != step_number(expected, 1) ||
      changed_ns != step_number(expected, 2))
    report_status(STATUS_CHANGED);
}

/* The file is sealed, so that the job cannot use it as storage that none of its limits covers. */
static void take_stdin(int input) {
  must(fcntl(input, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL), "seal stdin");
  must(lseek(input, 0, SEEK_SET), "rewind stdin");
  must(dup2(input, STDIN_FILENO), "set stdin");
}

static noreturn void await_command(int command_pipe, int input) {
  report_status(STATUS_READY);
  struct message message;
  if (!message_receive(command_pipe, &message)) die("the command did not arrive");
  struct plan run = plan_parse(&message);

  if (plan_find(&run, OP_STDIN)) take_stdin(input);
  set_rlimits(&run);

  const char *program = plan_require(&run, OP_PROGRAM)->args[0];
  if (chdir(plan_require(&run, OP_CWD)->args[0]) < 0) report_status(STATUS_CWD);
  const struct step *expected = plan_find(&run, OP_SAME_FILE);
  if (expected) check_program(program, expected);
  execve(program, collect(&run, OP_ARG), collect(&run, OP_ENV));
  report_status(STATUS_EXEC);
  abort();
}

/* Returns 0 if the pipe closed with nothing on it. */
static enum status read_status(int status_pipe, int *error) {
  char text[2048] = {0};
  ssize_t length = must(read(status_pipe, text, sizeof text - 1), "read the job's status");
  if (length > 0 && (text[0] < STATUS_READY || text[0] > STATUS_EXEC)) die("%s", text);
  *error = (unsigned char)text[1];
  return (enum status)text[0];
}

/* /dev/stdout reopens the pipe, which takes permission. A root job may do so as any of its users. */
static void make_output_pipe(int ends[2], const struct plan *plan) {
  const struct step *identity = plan_require(plan, OP_IDENTITY);
  must(pipe2(ends, O_CLOEXEC), "create a pipe");
  if (plan_find(plan, OP_BECOME_ROOT)) must(fchmod(ends[1], 0622), "open a pipe to the job's users");
  if (!is_contained) must(fchown(ends[1], (uid_t)step_number(identity, 0), (gid_t)step_number(identity, 1)), "give a pipe to the job");
  must(fcntl(ends[0], F_SETFL, O_NONBLOCK), "make a pipe non-blocking");
}

struct job job_prepare(const struct plan *plan, int stdin_file) {
  int command[2], status[2], out[2], err[2];
  must(pipe2(command, O_CLOEXEC), "create a pipe");
  must(pipe2(status, O_CLOEXEC), "create a pipe");
  make_output_pipe(out, plan);
  make_output_pipe(err, plan);
  int input = must(memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a file for stdin");

  pid_t pid = must(fork(), "fork the job");
  if (pid == 0) {
    failure_fd = status[1];
    close(command[1]);
    confine(plan, command[0], out[1], err[1]);
    if (stdin_file >= 0) must(dup2(stdin_file, STDIN_FILENO), "set stdin");
    await_command(command[0], input);
  }
  if (stdin_file >= 0) close(stdin_file);
  close(command[0]);
  close(status[1]);
  close(out[1]);
  close(err[1]);

  int error;
  enum status reached = read_status(status[0], &error);
  if (reached == STATUS_UNMAPPED) {
    id_maps_write_root(plan, pid);
    must(write(command[1], "", 1), "wake the job's process");
    reached = read_status(status[0], &error);
  }
  if (reached != STATUS_READY) die("the job's process died while it was being confined");
  return (struct job){.pid = pid, .command = command[1], .status = status[0], .input = input, .output = {out[0], err[0]}};
}

void job_start(const struct job *job, const struct message *run) {
  /* This fails only if the process has been killed, which waiting for it will show. */
  message_write(job->command, run->type, run->body, run->length);
  close(job->command);
}

struct start_failure job_start_failure(const struct job *job) {
  struct start_failure failure;
  failure.stage = STAGES[read_status(job->status, &failure.error)];
  return failure;
}
