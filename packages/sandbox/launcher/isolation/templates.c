#include "templates.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "../common/kernel.h"
#include "rootfs.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum { MAX_TEMPLATES = 16 };

/* One without a `name` is unused. */
static struct entry {
  char *name;
  int64_t used_at;
  struct mounts mounts;
} entries[MAX_TEMPLATES];

static struct template found = {.host = {.namespace = -1}};

/*
 * The launcher must stay among the host's mounts, so a child makes the namespace. It shares the launcher's descriptors,
 * and leaves the namespace in two that were set aside. Without steps, that is a private copy of the host's mounts.
 */
static struct mounts build(const struct plan *steps) {
  struct mounts kept;
  kept.namespace = must(fcntl(CONTROL_FD, F_DUPFD_CLOEXEC, 0), "set a descriptor aside");
  kept.root = must(fcntl(CONTROL_FD, F_DUPFD_CLOEXEC, 0), "set a descriptor aside");
  pid_t child = must(syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL), "start building a template");
  if (child == 0) {
    host_unshare_mounts();
    if (steps) rootfs_build(steps);
    struct mounts built = host_current_mounts();
    must(dup3(built.namespace, kept.namespace, O_CLOEXEC), "keep a template");
    must(dup3(built.root, kept.root, O_CLOEXEC), "keep a template");
    mounts_close(built);
    if (steps) rootfs_finish(steps);
    else host_let_go();
    _exit(EXIT_SUCCESS);
  }
  int status;
  must(waitpid(child, &status, 0), "wait for a template");
  if (WIFSIGNALED(status)) die("the process that built a template was killed by signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) _exit(EXIT_FAILURE);
  return kept;
}

static void forget(struct entry *entry) {
  if (entry->name) mounts_close(entry->mounts);
  free(entry->name);
  *entry = (struct entry){0};
}

static struct entry *entry_for(const char *name, const struct plan *plan) {
  struct entry *oldest = entries;
  for (struct entry *entry = entries; entry < entries + MAX_TEMPLATES; entry++) {
    if (entry->name && strcmp(entry->name, name) == 0) return entry;
    if (entry->used_at < oldest->used_at) oldest = entry;
  }
  forget(oldest);
  *oldest = (struct entry){.name = must_copy(name), .mounts = build(plan)};
  return oldest;
}

const struct template *templates_find(const struct plan *base) {
  const struct step *end = plan_find(base, OP_END_TEMPLATE);
  if (!end) return NULL;
  if (found.host.namespace < 0) found.host = build(NULL);
  struct entry *entry = entry_for(end->args[0], &(struct plan){base->steps, (size_t)(end - base->steps)});
  entry->used_at = now_us();
  found.mounts = entry->mounts;
  return &found;
}

void templates_forget_unused(int64_t since_us) {
  bool is_any_left = false;
  for (struct entry *entry = entries; entry < entries + MAX_TEMPLATES; entry++) {
    if (entry->used_at < since_us) forget(entry);
    is_any_left |= entry->name != NULL;
  }
  if (is_any_left || found.host.namespace < 0) return;
  mounts_close(found.host);
  found.host.namespace = -1;
}

void templates_forget_all(void) { templates_forget_unused(INT64_MAX); }
