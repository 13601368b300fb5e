#include "command.h"

#include "../common/fail.h"
#include "../io/file_transfer.h"
#include "../io/terminal.h"
#include "confine.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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
  if (stat(program, &file) < 0) confine_report(STATUS_EXEC);
  uint64_t changed_ns = (uint64_t)file.st_ctim.tv_sec * 1000000000 + (uint64_t)file.st_ctim.tv_nsec;
  if (file.st_dev != step_number(expected, 0) || file.st_ino != step_number(expected, 1) ||
      changed_ns != step_number(expected, 2))
    confine_report(STATUS_CHANGED);
}

/* The file is sealed, so that the job cannot use it as storage that none of its limits covers. */
static void take_stdin(int input) {
  must(fcntl(input, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL), "seal stdin");
  must(lseek(input, 0, SEEK_SET), "rewind stdin");
  must(dup2(input, STDIN_FILENO), "set stdin");
}

static struct message await_run(bool is_in_session) {
  /* A write past the limit on a file's size then fails, and the worker can say so. */
  if (is_in_session) signal(SIGXFSZ, SIG_IGN);
  for (struct message message; message_receive(FD_COMMAND, &message); message_free(&message)) {
    if (message.type == CONTROL_RUN) return message;
    file_transfer_serve(&message, FD_STDIN_FILE, is_in_session ? ANYWHERE : IN_WORKSPACE);
  }
  _exit(EXIT_SUCCESS);
}

void command_await(bool has_terminal, bool is_in_session) {
  confine_report(STATUS_READY);
  struct message message = await_run(is_in_session);
  struct plan run = plan_parse(&message);
  if (is_in_session) signal(SIGXFSZ, SIG_DFL);
  file_transfer_close();

  if (has_terminal) terminal_take(FD_TERMINAL);
  if (plan_find(&run, OP_STDIN)) take_stdin(FD_STDIN_FILE);
  confine_set_rlimits(&run);

  const char *program = plan_require(&run, OP_PROGRAM)->args[0];
  if (chdir(plan_require(&run, OP_CWD)->args[0]) < 0) confine_report(STATUS_CWD);
  const struct step *expected = plan_find(&run, OP_SAME_FILE);
  if (expected) check_program(program, expected);
  execve(program, collect(&run, OP_ARG), collect(&run, OP_ENV));
  confine_report(STATUS_EXEC);
  abort();
}
