/*
 * One slot of the native sandbox. It stays resident and carries out the worker's plans, one at a time.
 *
 *   worker --- control (stdin) --->  launcher            outside every sandbox; removes cgroups
 *      ^                                | clone
 *      +------ events (stdout) ----   init (PID 1)       builds the root, holds the deadlines
 *                                       | fork    ^
 *                                       v         | stdout, stderr and status pipes
 *                                      job -------+      joins the cgroup, drops everything, execs
 *
 * PREPARE builds a sandbox as far as the exec, so that it can be done before a job arrives. RUN then
 * names the command. The launcher and init take turns at the two sockets and never use them together.
 *
 * After a TEMPLATE, and until RETIRE, a zygote takes the launcher's place and forks each init from that template.
 *
 * Before RUN, and after a job whose files are wanted, init answers REQUESTs that move files, until DONE.
 *
 * A session is a sandbox whose RUN names no command. Each SPAWN then forks one more job's process in the same way, and
 * every message says which of the jobs it is about. A plain job is the case of one job, whose end ends the sandbox.
 *
 * A third socket carries any listening sockets that init opens for the worker's proxy.
 *
 * The docker back end runs the launcher inside each container instead: see container/.
 *
 * Any failed call ends the launcher with a line on stderr, so it cannot be taken for a job's exit code.
 *
 *   protocol/   the frames and steps that the worker sends
 *   process/    init, the job's process and the zygote
 *   isolation/  namespaces and their ids, the root, cgroups, privileges, seccomp and Landlock
 *   monitor/    init's loop: deadlines, the workspace's quota, and the report
 *   session/    the jobs in a session, which processes are whose, and pausing them
 *   io/         output and live input, terminals, file transfers and sockets
 *   container/  the modes for the docker back end
 *   common/     errors, paths, queues of bytes and kernel definitions
 */
#include "common/clock.h"
#include "common/fail.h"
#include "container/contained.h"
#include "container/inspect_image.h"
#include "isolation/landlock.h"
#include "process/children.h"
#include "process/init.h"
#include "process/scheduling.h"
#include "process/signals.h"
#include "process/zygote.h"
#include "protocol/events.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void send_hello(void) {
  char hello[64];
  int length = snprintf(hello, sizeof hello, "{\"landlockAbi\":%d,\"nowUs\":%" PRId64 "}", landlock_abi(), now_us());
  events_add(EVENT_HELLO, WHOLE_SANDBOX, 0, hello, (size_t)length);
  events_send_all();
}

static void serve(const struct plan *plan, enum role role) {
  /* Nothing is written to this pipe. The zygote and every init poll it, and see it close if the launcher dies. */
  int liveness_fd[2];
  must(pipe2(liveness_fd, O_CLOEXEC), "create the liveness pipe");

  pid_t child = namespaces_fork(plan, role);
  if (child == 0) {
    close(liveness_fd[1]);
    if (role == ROLE_ZYGOTE) zygote_main(plan, liveness_fd[0]);
    init_main(plan, liveness_fd[0], role);
  }
  close(liveness_fd[0]);
  children_await(child, plan);
  close(liveness_fd[1]);
}

int main(int argc, char **argv) {
  signals_ignore_stops();
  umask(022);
  scheduling_use_batch();
  send_hello();
  if (argc > 1 && strcmp(argv[1], "--contained") == 0) contained_main();
  if (argc > 1 && strcmp(argv[1], "--inspect-image") == 0) inspect_image_main();

  struct message message;
  while (message_receive(CONTROL_FD, &message)) {
    /* Anything else was meant for a sandbox that has ended in the meantime. */
    if (message.type == CONTROL_PREPARE || message.type == CONTROL_TEMPLATE) {
      struct plan plan = plan_parse(&message);
      serve(&plan, message.type == CONTROL_PREPARE ? ROLE_INIT : ROLE_ZYGOTE);
      plan_free(&plan);
    }
    message_free(&message);
  }
  return EXIT_SUCCESS;
}
