/*
 * One slot of the native sandbox. It stays resident and carries out the worker's plans, one at a time.
 *
 *   worker --- control (stdin) --->  launcher            outside every sandbox; keeps templates, removes cgroups
 *      ^                                | clone
 *      +------ events (stdout) ----   init (PID 1)       builds the root, holds the deadlines
 *                                       | fork    ^
 *                                       v         | stdout, stderr and status pipes
 *                                      job -------+      starts in or joins its cgroup, drops everything, execs
 *
 * BASE says what the next sandboxes have in common, which init can build before a job arrives. PREPARE adds what is
 * one job's own, and takes the sandbox as far as the exec. RUN then names the command. The launcher and init take turns
 * at the two sockets and never use them together.
 *
 * Before RUN, and after a job whose files are wanted, init answers REQUESTs that move files, until DONE.
 *
 * A session is a sandbox whose RUN names no command. Each SPAWN then forks one more job's process in the same way, and
 * every message says which of the jobs it is about. A plain job is the case of one job, whose end ends the sandbox.
 *
 * A third socket carries any listening sockets that init opens for the worker's proxy: see io/listeners.h.
 *
 * The docker back end runs the launcher inside each container instead: see container/. The worker also runs it by
 * itself to copy a snapshot's files: see io/unpack.h.
 *
 * Any failed call ends the launcher with a line on stderr, so it cannot be taken for a job's exit code.
 *
 *   protocol/   the frames and steps that the worker sends
 *   process/    the launcher's loop, init and the job's process
 *   isolation/  namespaces and their ids, the root and its templates, cgroups, privileges, seccomp and Landlock
 *   monitor/    init's loop: deadlines, the workspace's quota, and the report
 *   session/    the jobs in a session, which processes are whose, and pausing them
 *   io/         output and live input, terminals, file transfers and sockets
 *   container/  the modes for the docker back end
 *   common/     errors, paths, queues of bytes and kernel definitions
 */
#include "common/clock.h"
#include "container/contained.h"
#include "container/inspect_image.h"
#include "io/unpack.h"
#include "isolation/landlock.h"
#include "process/launcher.h"
#include "process/scheduling.h"
#include "process/signals.h"
#include "protocol/events.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static void send_hello(void) {
  char hello[64];
  int length = snprintf(hello, sizeof hello, "{\"landlockAbi\":%d,\"nowUs\":%" PRId64 "}", landlock_abi(), now_us());
  events_add(EVENT_HELLO, WHOLE_SANDBOX, 0, hello, (size_t)length);
  events_send_all();
}

int main(int argc, char **argv) {
  umask(022);
  scheduling_use_batch();
  if (argc > 1 && strcmp(argv[1], "--unpack") == 0) unpack_main(argc - 2, argv + 2);
  signals_ignore_stops();
  send_hello();
  if (argc > 1 && strcmp(argv[1], "--contained") == 0) contained_main();
  if (argc > 1 && strcmp(argv[1], "--inspect-image") == 0) inspect_image_main();
  launcher_main();
}
