#include "id_maps.h"

#include "../common/fail.h"
#include "../common/kernel_file.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UIDS, GIDS };

void id_maps_write_own(const struct plan *plan) {
  const struct step *outside = plan_find(plan, OP_MAP_USER);
  if (!outside || plan_find(plan, OP_MAP_RANGE)) return;
  const struct step *inside = plan_require(plan, OP_IDENTITY);
  write_kernel_file("/proc/self/setgroups", "deny");
  write_kernel_file("/proc/self/uid_map", "%s %s 1", inside->args[UIDS], outside->args[UIDS]);
  write_kernel_file("/proc/self/gid_map", "%s %s 1", inside->args[GIDS], outside->args[GIDS]);
}

static pid_t start_mapper(const struct plan *plan, char *child, int kind) {
  char *const *mapper = plan_require(plan, OP_MAP_RANGE)->args + 2 * kind;
  char *const *range = plan_require(plan, OP_ID_RANGE)->args;
  char *const argv[] = {mapper[0], child,
      plan_require(plan, OP_IDENTITY)->args[kind], plan_require(plan, OP_MAP_USER)->args[kind], "1",
      range[0], mapper[1], range[1], NULL};
  pid_t pid = must(fork(), "fork");
  if (pid > 0) return pid;
  must(dup2(STDERR_FILENO, EVENT_FD), "redirect the output of %s", mapper[0]);
  must(execve(mapper[0], argv, (char *[]){NULL}), "run %s", mapper[0]);
  return 0;
}

void id_maps_write_subordinate(const struct plan *plan, pid_t child) {
  char name[16];
  snprintf(name, sizeof name, "%d", child);
  const pid_t mappers[] = {start_mapper(plan, name, UIDS), start_mapper(plan, name, GIDS)};
  for (int kind = UIDS; kind <= GIDS; kind++) {
    int status;
    must(waitpid(mappers[kind], &status, 0), "wait for newuidmap and newgidmap");
    if (status != 0) die("cannot map the worker's subordinate ids");
  }
}

void id_maps_write_root(const struct plan *plan, pid_t job) {
  const struct step *identity = plan_require(plan, OP_IDENTITY), *range = plan_find(plan, OP_ID_RANGE);
  for (int kind = UIDS; kind <= GIDS; kind++) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/%s_map", job, kind == UIDS ? "uid" : "gid");
    if (range) write_kernel_file(path, "0 %s 1\n1 %s %s", identity->args[kind], range->args[0], range->args[1]);
    else write_kernel_file(path, "0 %s 1", identity->args[kind]);
  }
}
