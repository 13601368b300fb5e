#include "privileges.h"

#include "../common/fail.h"
#include "../common/kernel.h"
#include "../container/contained.h"

#include <grp.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KILL = 1u << CAP_KILL, ALL_FILES = 1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER | 1u << CAP_FSETID };

enum {
  CONFINING = 1u << CAP_SETGID | 1u << CAP_SETUID | 1u << CAP_SETPCAP | 1u << CAP_SYS_ADMIN | 1u << CAP_DAC_OVERRIDE
};

/* What init may take up in order to measure the job's files, and what a session's new processes take up. */
static uint32_t for_measuring, for_confining;

/* The user namespace that all the jobs of a root session share. */
static int root_namespace = -1;

/* What installing packages and switching users take. They reach only the files and processes of the job's own ids. */
static const uint32_t ROOT_INSIDE = 1u << CAP_CHOWN | 1u << CAP_DAC_OVERRIDE | 1u << CAP_FOWNER | 1u << CAP_FSETID |
    1u << CAP_KILL | 1u << CAP_SETGID | 1u << CAP_SETUID | 1u << CAP_SETPCAP | 1u << CAP_SETFCAP;

/* An empty inheritable set empties the ambient set too. */
static void set_capabilities(uint32_t effective, uint32_t permitted) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[2] = {{.effective = effective, .permitted = permitted}};
  must(syscall(SYS_capset, &header, sets), "drop capabilities");
}

static uint32_t permitted_capabilities(void) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[2];
  must(syscall(SYS_capget, &header, sets), "read capabilities");
  return sets[0].permitted;
}

static void limit_bounding_set(uint64_t kept) {
  for (long capability = 0; prctl(PR_CAPBSET_READ, capability, 0L, 0L, 0L) >= 0; capability++) {
    if (!(kept >> capability & 1)) must(prctl(PR_CAPBSET_DROP, capability, 0L, 0L, 0L), "limit the capability bounding set");
  }
}

void privileges_empty_bounding_set(void) {
  static bool is_empty;
  if (!is_empty) limit_bounding_set(0);
  is_empty = true;
}

static void become_job_user(const struct plan *plan) {
  const struct step *identity = plan_require(plan, OP_IDENTITY);
  uid_t uid = (uid_t)step_number(identity, 0);
  gid_t gid = (gid_t)step_number(identity, 1);
  if (uid == 0 || gid == 0) die("a job cannot run as root");

  privileges_empty_bounding_set();
  /* The kernel does not let an ordinary user's namespace shed groups. */
  if (!plan_find(plan, OP_MAP_USER)) must(setgroups(0, NULL), "drop groups");
  /* The caller drops them, once nothing can trace the process. */
  must(prctl(PR_SET_KEEPCAPS, 1L, 0L, 0L, 0L), "keep capabilities");
  must(setresgid(gid, gid, gid), "change to gid %u", gid);
  must(setresuid(uid, uid, uid), "change to uid %u", uid);
}

/* In a session, a job that could trace the process before its filters are on would be free of them. */
static void refuse_tracing(void) { must(prctl(PR_SET_DUMPABLE, 0L, 0L, 0L, 0L), "make the process undumpable"); }

void privileges_drop(const struct plan *plan) {
  if (!is_contained) become_job_user(plan);
  if (geteuid() == 0) die("a job cannot run as root");
  refuse_tracing();
  set_capabilities(0, 0);
  must(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), "set no_new_privs");
}

bool privileges_enter_root_namespace(const struct plan *plan) {
  /*
   * The namespace must belong to the job's user, or the job would use up root's share of inotify watches and the like.
   * One capability is kept for the call, since a host may forbid it to ordinary users.
   */
  become_job_user(plan);
  set_capabilities(1u << CAP_SYS_ADMIN, 1u << CAP_SYS_ADMIN);
  bool is_new = root_namespace < 0;
  /* A session's ordinary user owns the namespace, and so could trace whatever is dumpable in there. */
  if (!is_new) refuse_tracing();
  must(is_new ? unshare(CLONE_NEWUSER) : setns(root_namespace, CLONE_NEWUSER), "enter a user namespace for root");
  return is_new;
}

void privileges_keep_root_namespace(pid_t first_process) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/ns/user", first_process);
  root_namespace = must(open(path, O_RDONLY | O_CLOEXEC), "keep the user namespace for root");
}

void privileges_limit_root(void) {
  if (geteuid() != 0) die("the job's ids have not been mapped");
  limit_bounding_set(ROOT_INSIDE);
  refuse_tracing();
  set_capabilities(ROOT_INSIDE, ROOT_INSIDE);
  must(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), "set no_new_privs");
}

void privileges_read_anything(bool wanted) {
  if (!is_contained) set_capabilities(KILL | (wanted ? for_measuring : 0), KILL | for_measuring | for_confining);
}

void privileges_write_cgroups(bool wanted) {
  uint32_t taken = wanted ? for_confining & 1u << CAP_DAC_OVERRIDE : 0;
  if (for_confining) set_capabilities(KILL | taken, KILL | for_measuring | for_confining);
}

void privileges_take_up(void) {
  set_capabilities(for_confining, for_confining);
  /* Or its own files in /proc would be root's. */
  must(prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L), "make the process dumpable");
}

void privileges_keep_only_kill(const struct plan *plan) {
  if (plan_find(plan, OP_SESSION)) privileges_empty_bounding_set();
  const struct step *identity = plan_require(plan, OP_IDENTITY);
  int uid = (int)step_number(identity, 0), gid = (int)step_number(identity, 1);
  if (!plan_find(plan, OP_MAP_USER)) must(setgroups(0, NULL), "drop groups");
  setfsgid((gid_t)gid);
  setfsuid((uid_t)uid);
  /* These calls report no failure, but an invalid id makes them give the current one. */
  if (setfsgid((gid_t)-1) != gid || setfsuid((uid_t)-1) != uid) die("cannot take the job's identity for files");
  if (plan_has_quota(plan)) for_measuring = 1u << CAP_DAC_OVERRIDE;
  /* Without this, the open files of a process in another user namespace cannot be seen. */
  if (for_measuring && plan_find(plan, OP_BECOME_ROOT)) for_measuring |= permitted_capabilities() & 1u << CAP_SYS_PTRACE;
  /* No command runs in a sandbox that has these. */
  uint32_t for_files = plan_find(plan, OP_ALL_FILES) ? permitted_capabilities() & ALL_FILES : 0;
  if (plan_find(plan, OP_SESSION)) for_confining = permitted_capabilities() & CONFINING;
  set_capabilities(KILL | for_files, KILL | for_files | for_measuring | for_confining);
  refuse_tracing();
}
