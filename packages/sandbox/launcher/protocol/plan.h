/* A message's body: NUL-terminated strings, each step's name followed by its arguments. */
#pragma once
#include "message.h"

enum op {
  /* BASE and PREPARE */
  OP_MAP_USER, OP_IDENTITY, OP_HOSTNAME, OP_CGROUP, OP_FORK_INTO, OP_SET, OP_SET_IF_PRESENT, OP_METER, OP_METER_IF_PRESENT,
  OP_DIRECTORY, OP_FILE, OP_LINK, OP_BIND, OP_MOUNT, OP_HIDE, OP_MASK, OP_SEAL,
  OP_LISTEN, OP_RLIMIT, OP_REMOVABLE, OP_QUOTA, OP_SCRATCH, OP_END_TEMPLATE, OP_SUBJECT, OP_EXPECT, OP_FORWARD,
  OP_ID_RANGE, OP_MAP_RANGE, OP_BECOME_ROOT, OP_OVERLAY, OP_WRITABLE_ROOT, OP_OWN, OP_ALIAS, OP_QUOTA_ON_HOST,
  OP_LAYER, OP_LAYERED, OP_STDIN_FILE, OP_ALL_FILES, OP_SESSION, OP_PROC, OP_FILE_MOUNT_POINT,
  OP_BINARY_FILE, OP_COPY, OP_LISTEN_UDP, OP_UNBOUND_SOCKET,
  /* SPAWN. A plain job has the first two in its PREPARE. */
  OP_OPEN_STDIN, OP_TERMINAL, OP_CONNECT, OP_ORDINARY_USER,
  /* ADJUST */
  OP_SIGNAL, OP_RESIZE, OP_END_INPUT, OP_HOLD, OP_PAUSE, OP_CHECK_PAUSE, OP_RESUME,
  /* RUN and LEASE */
  OP_PROGRAM, OP_SAME_FILE, OP_CWD, OP_ARG, OP_ENV, OP_DEADLINES, OP_LEASE, OP_USED, OP_ESTIMATE, OP_LINGER,
  OP_AWAIT_OUTPUT,
  /* REQUEST, which may have OP_SET too. RUN has OP_STDIN too, if there is any. */
  OP_STDIN, OP_MAKE_DIRECTORY, OP_PUT, OP_OPEN, OP_MORE, OP_MEASURE, OP_STAT,
  OP_READ_LINK, OP_MAKE_LINK, OP_UNLINK, OP_MAKE_WHITEOUT, OP_ATTRIBUTE, OP_IS_OPAQUE, OP_INSPECT,
  OP_ENTRY, OP_REMOVE_DIRECTORY, OP_WATCH, OP_CHANGES,
  OP_COUNT
};

struct step {
  enum op op;
  char *args[4]; /* These point into the message. */
};

struct plan {
  struct step *steps;
  size_t count;
};

#define each_step(step, plan) \
  for (const struct step *step = (plan)->steps; step < (plan)->steps + (plan)->count; step++)

struct plan plan_parse(const struct message *message);
void plan_free(struct plan *plan);

/* The steps that follow `step`. They are still the plan's own. */
struct plan plan_after(const struct plan *plan, const struct step *step);
struct plan plan_join(const struct plan *first, const struct plan *second);

/* For a REQUEST or an ADJUST, which has exactly one. */
struct step plan_parse_step(const struct message *message);

const struct step *plan_find(const struct plan *plan, enum op op);
const struct step *plan_require(const struct plan *plan, enum op op);
bool plan_has_quota(const struct plan *plan);
uint64_t step_number(const struct step *step, int index);
