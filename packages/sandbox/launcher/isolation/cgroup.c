#include "cgroup.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../container/contained.h"
#include "host.h"
#include "privileges.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_HIERARCHIES = 4, REMOVE_ATTEMPTS = 2000, REMOVE_PAUSE_US = 1000 };

static struct group {
  const char *path;
  int directory, member_list;
} groups[MAX_HIERARCHIES];
static int hierarchies;

/* A mount of the job's cgroup alone, so that no path leads from it to the host's files. */
static int fork_target = -1;
static bool began_inside;
/* The kernel counts these with the job's own. */
static int64_t forks_refused_to_init;

static struct {
  int fd;
  const char *key;
  int64_t divisor;
  bool is_optional;
} meters[METER_COUNT];

/* A file of the job's own cgroup is opened from that directory, since each name in a cgroup's path is slow to look up. */
static int open_file(const char *path, int flags) {
  for (const struct group *group = groups; group < groups + hierarchies; group++) {
    size_t length = strlen(group->path);
    if (strncmp(path, group->path, length) == 0 && path[length] == '/')
      return openat(group->directory, path + length + 1, flags | O_CLOEXEC);
  }
  return openat(host_root, on_host(path), flags | O_CLOEXEC);
}

static void create_group(const char *directory, const char *member_list) {
  if (hierarchies == MAX_HIERARCHIES) die("the plan has too many cgroups");
  must(mkdirat(host_root, on_host(directory), 0755), "create the cgroup %s", directory);
  groups[hierarchies] = (struct group){directory, must(open_file(directory, O_PATH), "open %s", directory), -1};
  struct group *group = &groups[hierarchies++];
  group->member_list = must(open_file(member_list, O_WRONLY), "open %s", member_list);
}

static void set(const struct step *step) {
  const char *path = step->args[0], *value = step->args[1];
  int fd = open_file(path, O_WRONLY);
  if (fd < 0 && step->op == OP_SET_IF_PRESENT && errno == ENOENT) return;
  must(write(must(fd, "open %s", path), value, strlen(value)), "write %s to %s", value, path);
  close(fd);
}

static void open_meter(const struct step *step) {
  uint64_t meter = step_number(step, 0);
  if (meter >= METER_COUNT || step_number(step, 3) == 0) die("the plan has an invalid meter");
  bool is_optional = step->op == OP_METER_IF_PRESENT;
  int fd = open_file(step->args[1], O_RDONLY);
  /* A container's plan lists the meters of both cgroup versions, since the engine decides which one exists. */
  if (fd < 0 && (is_optional || (is_contained && access(step->args[1], F_OK) < 0))) return;
  meters[meter].fd = must(fd, "open %s", step->args[1]);
  meters[meter].is_optional = is_optional;
  meters[meter].key = step->args[2];
  meters[meter].divisor = (int64_t)step_number(step, 3);
}

void cgroup_set_up(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op == OP_CGROUP) create_group(step->args[0], step->args[1]);
    if (step->op == OP_FORK_INTO) fork_target = host_copy_mount(step->args[0], AT_RECURSIVE);
    if (step->op == OP_METER || step->op == OP_METER_IF_PRESENT) open_meter(step);
    if (step->op == OP_SET || step->op == OP_SET_IF_PRESENT) set(step);
  }
}

void cgroup_let_go(void) {
  for (int i = 0; i < hierarchies; i++) {
    close(groups[i].directory);
    groups[i].directory = -1;
  }
}

pid_t cgroup_fork(void) {
  if (fork_target < 0) return fork();
  struct clone_args args = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (uint64_t)fork_target};
  int64_t refused = cgroup_read(METER_REFUSED_FORKS);
  privileges_write_cgroups(true);
  pid_t pid = (pid_t)syscall(NR_clone3, &args, sizeof args);
  bool is_full = pid < 0 && errno == EAGAIN;
  began_inside = pid == 0;
  privileges_write_cgroups(false);
  if (pid >= 0) return pid;
  /* A container may refuse the call. So does a session that is at its limit of processes, which a move ignores. */
  if (is_full && cgroup_read(METER_REFUSED_FORKS) > refused) forks_refused_to_init++;
  return fork();
}

bool cgroup_stop_forking_into(void) {
  if (fork_target < 0) return false;
  close(fork_target);
  fork_target = -1;
  return true;
}

void cgroup_join(void) {
  for (int i = 0; i < hierarchies && !began_inside; i++) must(write(groups[i].member_list, "0", 1), "join the cgroup");
  if (!is_contained) must(unshare(CLONE_NEWCGROUP), "create a cgroup namespace");
}

int64_t cgroup_read(enum meter meter) {
  const char *key = meters[meter].key;
  if (!key) return -1;
  char text[2048];
  text[must(pread(meters[meter].fd, text, sizeof text - 1, 0), "read a cgroup meter")] = '\0';

  int64_t not_the_jobs = meter == METER_REFUSED_FORKS ? forks_refused_to_init : 0;
  char *rest;
  for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
    if (strncmp(line, key, strlen(key)) == 0) return strtoll(line + strlen(key), NULL, 10) / meters[meter].divisor - not_the_jobs;
  }
  if (meters[meter].is_optional) return -1;
  die("a cgroup meter has no line that starts with \"%s\"", key);
}

static void remove_group(const char *directory) {
  for (int attempt = 0; rmdir(directory) < 0 && errno != ENOENT; attempt++) {
    /* The kernel may count a reaped process as a member for a moment longer. */
    if (errno != EBUSY || attempt == REMOVE_ATTEMPTS) must(-1, "remove the cgroup %s", directory);
    usleep(REMOVE_PAUSE_US);
  }
}

void cgroup_remove(const struct plan *plan) {
  each_step(step, plan) {
    if (step->op == OP_CGROUP) remove_group(step->args[0]);
  }
}
