#include "plan.h"

#include "../common/fail.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_STEPS = 32 };

/* src/launcher/wire.ts names each step's arguments. */
static const struct {
  const char *name;
  int arity;
} OPS[OP_COUNT] = {
    [OP_MAP_USER] = {"map-user", 2},
    [OP_IDENTITY] = {"identity", 2},
    [OP_HOSTNAME] = {"hostname", 1},
    [OP_CGROUP] = {"cgroup", 2},
    [OP_FORK_INTO] = {"fork-into", 1},
    [OP_SET] = {"set", 2},
    [OP_SET_IF_PRESENT] = {"set-if-present", 2},
    [OP_METER] = {"meter", 4},
    [OP_METER_IF_PRESENT] = {"meter-if-present", 4},
    [OP_DIRECTORY] = {"directory", 1},
    [OP_FILE] = {"file", 2},
    [OP_BINARY_FILE] = {"binary-file", 2},
    [OP_COPY] = {"copy", 2},
    [OP_LINK] = {"link", 2},
    [OP_BIND] = {"bind", 3},
    [OP_MOUNT] = {"mount", 3},
    [OP_HIDE] = {"hide", 4},
    [OP_MASK] = {"mask", 1},
    [OP_SEAL] = {"seal", 1},
    [OP_LISTEN] = {"listen", 3},
    [OP_LISTEN_UDP] = {"listen-udp", 3},
    [OP_UNBOUND_SOCKET] = {"unbound-socket", 1},
    [OP_RLIMIT] = {"rlimit", 3},
    [OP_REMOVABLE] = {"removable", 1},
    [OP_QUOTA] = {"quota", 2},
    [OP_SCRATCH] = {"scratch", 1},
    [OP_END_TEMPLATE] = {"end-template", 1},
    [OP_SUBJECT] = {"subject", 1},
    [OP_PROC] = {"proc", 1},
    [OP_FILE_MOUNT_POINT] = {"file-mount-point", 1},
    [OP_EXPECT] = {"expect", 3},
    [OP_FORWARD] = {"forward", 3},
    [OP_ID_RANGE] = {"id-range", 2},
    [OP_MAP_RANGE] = {"map-range", 4},
    [OP_BECOME_ROOT] = {"become-root", 0},
    [OP_OVERLAY] = {"overlay", 4},
    [OP_WRITABLE_ROOT] = {"writable-root", 0},
    [OP_OWN] = {"own", 3},
    [OP_ALIAS] = {"alias", 2},
    [OP_QUOTA_ON_HOST] = {"quota-on-host", 2},
    [OP_LAYER] = {"layer", 1},
    [OP_LAYERED] = {"layered", 3},
    [OP_STDIN_FILE] = {"stdin-file", 1},
    [OP_ALL_FILES] = {"all-files", 0},
    [OP_SESSION] = {"session", 0},
    [OP_OPEN_STDIN] = {"open-stdin", 0},
    [OP_TERMINAL] = {"terminal", 2},
    [OP_CONNECT] = {"connect", 1},
    [OP_ORDINARY_USER] = {"ordinary-user", 0},
    [OP_SIGNAL] = {"signal", 1},
    [OP_RESIZE] = {"resize", 2},
    [OP_END_INPUT] = {"end-input", 0},
    [OP_HOLD] = {"hold", 1},
    [OP_PAUSE] = {"pause", 0},
    [OP_CHECK_PAUSE] = {"check-pause", 0},
    [OP_RESUME] = {"resume", 0},
    [OP_PROGRAM] = {"program", 1},
    [OP_SAME_FILE] = {"same-file", 3},
    [OP_CWD] = {"cwd", 1},
    [OP_ARG] = {"arg", 1},
    [OP_ENV] = {"env", 1},
    [OP_DEADLINES] = {"deadlines", 3},
    [OP_LEASE] = {"lease", 1},
    [OP_USED] = {"used", 1},
    [OP_ESTIMATE] = {"estimate", 2},
    [OP_LINGER] = {"linger", 0},
    [OP_AWAIT_OUTPUT] = {"await-output", 1},
    [OP_STDIN] = {"stdin", 0},
    [OP_MAKE_DIRECTORY] = {"make-directory", 2},
    [OP_PUT] = {"put", 3},
    [OP_OPEN] = {"open", 1},
    [OP_MORE] = {"more", 0},
    [OP_MEASURE] = {"measure", 0},
    [OP_STAT] = {"stat", 1},
    [OP_READ_LINK] = {"read-link", 2},
    [OP_MAKE_LINK] = {"make-link", 3},
    [OP_UNLINK] = {"unlink", 2},
    [OP_MAKE_WHITEOUT] = {"make-whiteout", 2},
    [OP_ATTRIBUTE] = {"attribute", 4},
    [OP_IS_OPAQUE] = {"is-opaque", 2},
    [OP_INSPECT] = {"inspect", 1},
    [OP_ENTRY] = {"entry", 2},
    [OP_REMOVE_DIRECTORY] = {"remove-directory", 2},
    [OP_WATCH] = {"watch", 2},
    [OP_CHANGES] = {"changes", 0},
};

static char *take_string(char **cursor, const char *end) {
  char *string = *cursor;
  char *terminator = memchr(string, '\0', (size_t)(end - string));
  if (!terminator) die("the plan ends in the middle of a step");
  *cursor = terminator + 1;
  return string;
}

static struct step take_step(char **cursor, const char *end) {
  const char *name = take_string(cursor, end);
  struct step step = {0};
  while (step.op < OP_COUNT && (*OPS[step.op].name != *name || strcmp(OPS[step.op].name, name) != 0)) step.op++;
  if (step.op == OP_COUNT) die("the plan has an unknown step: %s", name);
  for (int i = 0; i < OPS[step.op].arity; i++) step.args[i] = take_string(cursor, end);
  return step;
}

struct plan plan_parse(const struct message *message) {
  const char *end = message->body + message->length;
  struct queue steps = {0};
  queue_reserve(&steps, USUAL_STEPS * sizeof(struct step));
  for (char *cursor = message->body; cursor < end;) {
    struct step step = take_step(&cursor, end);
    queue_add(&steps, &step, sizeof step);
  }
  return (struct plan){(struct step *)steps.bytes, steps.length / sizeof(struct step)};
}

void plan_free(struct plan *plan) { free(plan->steps); }

struct plan plan_after(const struct plan *plan, const struct step *step) {
  size_t skipped = (size_t)(step - plan->steps) + 1;
  return (struct plan){plan->steps + skipped, plan->count - skipped};
}

struct plan plan_join(const struct plan *first, const struct plan *second) {
  struct plan joined = {must_allocate((first->count + second->count + 1) * sizeof *first->steps), first->count + second->count};
  memcpy(joined.steps, first->steps, first->count * sizeof *first->steps);
  memcpy(joined.steps + first->count, second->steps, second->count * sizeof *second->steps);
  return joined;
}

struct step plan_parse_step(const struct message *message) {
  char *cursor = message->body, *end = message->body + message->length;
  struct step step = take_step(&cursor, end);
  if (cursor != end) die("a request must have one step");
  return step;
}

const struct step *plan_find(const struct plan *plan, enum op op) {
  each_step(step, plan) {
    if (step->op == op) return step;
  }
  return NULL;
}

const struct step *plan_require(const struct plan *plan, enum op op) {
  const struct step *step = plan_find(plan, op);
  if (!step) die("the plan has no %s step", OPS[op].name);
  return step;
}

bool plan_has_quota(const struct plan *plan) { return plan_find(plan, OP_QUOTA) || plan_find(plan, OP_QUOTA_ON_HOST); }

uint64_t step_number(const struct step *step, int index) {
  const char *text = step->args[index];
  char *rest;
  errno = 0;
  uint64_t number = strtoull(text, &rest, 10);
  if (errno || *text < '0' || *text > '9' || *rest) die("%s needs a number, not %s", OPS[step->op].name, text);
  return number;
}
