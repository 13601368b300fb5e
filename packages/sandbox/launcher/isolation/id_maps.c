#include "id_maps.h"

#include "../common/fail.h"
#include "../common/kernel_file.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UIDS, GIDS };

static void write_own(const struct step *inside, const struct step *outside) {
  write_kernel_file(AT_FDCWD, "/proc/self/setgroups", "deny");
  write_kernel_file(AT_FDCWD, "/proc/self/uid_map", "%s %s 1", inside->args[UIDS], outside->args[UIDS]);
  write_kernel_file(AT_FDCWD, "/proc/self/gid_map", "%s %s 1", inside->args[GIDS], outside->args[GIDS]);
}

/* Only setuid programs may map subordinate ids, and only from outside. This one starts when a byte comes through `gate`. */
static pid_t start_mapper(const struct plan *plan, int kind, const int gate[2]) {
  char launcher[16];
  snprintf(launcher, sizeof launcher, "%d", getpid());
  char *const *mapper = plan_require(plan, OP_MAP_RANGE)->args + 2 * kind;
  char *const *range = plan_require(plan, OP_ID_RANGE)->args;
  char *const argv[] = {mapper[0], launcher,
      plan_require(plan, OP_IDENTITY)->args[kind], plan_require(plan, OP_MAP_USER)->args[kind], "1",
      range[0], mapper[1], range[1], NULL};
  pid_t pid = must(fork(), "fork");
  if (pid > 0) return pid;
  close(gate[1]);
  /* The launcher has said why, if it could not make the namespace. */
  if (read(gate[0], &(char){0}, 1) != 1) _exit(EXIT_FAILURE);
  must(dup2(STDERR_FILENO, EVENT_FD), "redirect the output of %s", mapper[0]);
  must(execve(mapper[0], argv, (char *[]){NULL}), "run %s", mapper[0]);
  return 0;
}

static void enter_with_range(const struct plan *plan) {
  int gate[2];
  must(pipe2(gate, O_CLOEXEC), "create a pipe");
  const pid_t mappers[] = {start_mapper(plan, UIDS, gate), start_mapper(plan, GIDS, gate)};
  must(unshare(CLONE_NEWUSER), "create namespaces");
  must(write(gate[1], "..", 2), "start newuidmap and newgidmap");
  close(gate[0]);
  close(gate[1]);
  for (int kind = UIDS; kind <= GIDS; kind++) {
    int status;
    must(waitpid(mappers[kind], &status, 0), "wait for newuidmap and newgidmap");
    if (status != 0) die("cannot map the worker's subordinate ids");
  }
}

void id_maps_enter_namespace(const struct plan *plan) {
  static enum { NONE, ONE_ID, RANGE } entered;
  const struct step *outside = plan_find(plan, OP_MAP_USER);
  unsigned wanted = !outside ? NONE : plan_find(plan, OP_MAP_RANGE) ? RANGE : ONE_ID;
  if (wanted == entered) return;
  if (entered != NONE) die("the plan needs other ids than this launcher has");
  entered = wanted;
  if (wanted == RANGE) return enter_with_range(plan);
  must(unshare(CLONE_NEWUSER), "create namespaces");
  write_own(plan_require(plan, OP_IDENTITY), outside);
}

void id_maps_write_root(const struct plan *plan, pid_t job) {
  const struct step *identity = plan_require(plan, OP_IDENTITY), *range = plan_find(plan, OP_ID_RANGE);
  for (int kind = UIDS; kind <= GIDS; kind++) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/%s_map", job, kind == UIDS ? "uid" : "gid");
    if (range) write_kernel_file(AT_FDCWD, path, "0 %s 1\n1 %s %s", identity->args[kind], range->args[0], range->args[1]);
    else write_kernel_file(AT_FDCWD, path, "0 %s 1", identity->args[kind]);
  }
}
