#include "landlock.h"

#include "../common/fail.h"
#include "../common/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

int landlock_abi(void) {
  long abi = syscall(NR_landlock_create_ruleset, NULL, 0L, LANDLOCK_CREATE_RULESET_VERSION);
  return abi < 0 ? 0 : (int)abi;
}

void landlock_apply(const struct plan *plan) {
  if (!plan_find(plan, OP_REMOVABLE)) return;

  uint64_t removal = LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REMOVE_FILE;
  /* Unless a rule allows it, Landlock refuses every move between directories. */
  if (landlock_abi() >= 2) removal |= LANDLOCK_ACCESS_FS_REFER;
  struct landlock_ruleset_attr handled = {.handled_access_fs = removal};
  int ruleset = must(syscall(NR_landlock_create_ruleset, &handled, sizeof handled, 0), "create a Landlock ruleset");

  each_step(step, plan) {
    if (step->op != OP_REMOVABLE) continue;
    /* An image need not have each system directory. A link could lead to a place where nothing may be removed. */
    int directory = open(step->args[0], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) continue;
    must(directory, "open %s", step->args[0]);
    struct landlock_path_beneath_attr rule = {.allowed_access = removal, .parent_fd = directory};
    must(syscall(NR_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0), "add a Landlock rule");
    close(directory);
  }
  must(syscall(NR_landlock_restrict_self, ruleset, 0), "apply Landlock");
  close(ruleset);
}
