#include "namespaces.h"

#include "../common/fail.h"
#include "id_maps.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static pid_t clone_with(unsigned long flags) {
  return must(syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL), "create namespaces");
}

pid_t namespaces_fork(const struct plan *plan, enum role role) {
  unsigned long flags = CLONE_NEWNS;
  if (role != ROLE_ZYGOTE) flags |= CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS;
  if (role == ROLE_INIT) flags |= CLONE_NEWNET;
  if (role != ROLE_TEMPLATE_INIT && plan_find(plan, OP_MAP_USER)) flags |= CLONE_NEWUSER;
  if (!(flags & CLONE_NEWUSER) || !plan_find(plan, OP_MAP_RANGE)) return clone_with(flags);

  int mapped[2];
  char byte = 0;
  must(pipe2(mapped, O_CLOEXEC), "create a pipe");
  pid_t child = clone_with(flags);
  if (child > 0) {
    id_maps_write_subordinate(plan, child);
    must(write(mapped[1], &byte, 1), "wake init");
  }
  close(mapped[1]);
  /* The launcher has said why, if it could not map the ids. */
  if (child == 0 && read(mapped[0], &byte, 1) != 1) _exit(EXIT_FAILURE);
  close(mapped[0]);
  return child;
}

void namespaces_set_hostname(const struct plan *plan) {
  const char *hostname = plan_require(plan, OP_HOSTNAME)->args[0];
  must(sethostname(hostname, strlen(hostname)), "set the host name");
}
