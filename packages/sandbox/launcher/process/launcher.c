#include "launcher.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "../common/kernel.h"
#include "../isolation/cgroup.h"
#include "../isolation/id_maps.h"
#include "../isolation/network.h"
#include "../isolation/privileges.h"
#include "../isolation/templates.h"
#include "init.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Working ahead takes a core, so it waits until the last job's result has gone out. */
enum { WORK_AHEAD_AFTER_MS = 2 };

/* What is kept takes the kernel's memory, and may hold the files of an image that has been removed. */
enum { KEEP_UNUSED_MS = 30000 };

/* The mounts are looked at last, so a job is never noticed without a change that came before it. */
enum { SLOT_CONTROL, SLOT_INIT, SLOT_HOST_MOUNTS, SLOT_COUNT };

/* poll(2) reports each change to the host's mounts on this file, once. */
static int host_mounts;

/* The last BASE, which is in force until the next. */
static struct message base_message;
static struct plan base;

static pid_t init;
/* Readable once init has ended. */
static int init_process = -1;
/* Takes the PREPARE to init. Init then polls it, and sees it close if the launcher dies. */
static int to_init = -1;

static void start_init(void) {
  id_maps_enter_namespace(&base);
  privileges_empty_bounding_set();
  const struct template *template = templates_find(&base);

  int ends[2], launcher = must(syscall(NR_pidfd_open, getpid(), 0), "open the launcher's own process");
  must(pipe2(ends, O_CLOEXEC), "create a pipe to init");
  init = must(syscall(SYS_clone, CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | SIGCHLD, NULL, NULL, NULL, NULL), "create namespaces");
  if (init == 0) {
    close(ends[1]);
    init_main(&base, template, launcher, ends[0]);
  }
  close(launcher);
  close(ends[0]);
  to_init = ends[1];
  init_process = must(syscall(NR_pidfd_open, init, 0), "open init's process");
}

/* If init failed, it has said why, and the launcher ends too. */
static void await_init(void) {
  int status;
  must(waitpid(init, &status, 0), "wait for init");
  init = 0;
  if (to_init >= 0) close(to_init);
  close(init_process);
  to_init = init_process = -1;
  cgroup_remove(&base);
  if (WIFSIGNALED(status)) die("the sandbox's init was killed by signal %d", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) _exit(EXIT_FAILURE);
}

static void discard_waiting_init(void) {
  if (!init) return;
  close(to_init);
  to_init = -1;
  await_init();
}

static void take_base(const struct message *message) {
  discard_waiting_init();
  plan_free(&base);
  message_free(&base_message);
  base_message = *message;
  base = plan_parse(message);
}

static void forget_unused(void) {
  int64_t since_us = now_us() - KEEP_UNUSED_MS * 1000LL;
  templates_forget_unused(since_us);
  network_forget_unused(since_us);
}

/*
 * Returns false at the timeout. Templates are dropped as soon as the host's mounts change, since they would keep a disk
 * in use that the host has unmounted.
 */
static bool await_event(struct pollfd slots[SLOT_COUNT], int control, int timeout_ms) {
  slots[SLOT_CONTROL] = (struct pollfd){.fd = control, .events = POLLIN};
  slots[SLOT_INIT] = (struct pollfd){.fd = init_process, .events = POLLIN};
  slots[SLOT_HOST_MOUNTS] = (struct pollfd){.fd = host_mounts, .events = POLLPRI};
  int events = must(poll(slots, SLOT_COUNT, timeout_ms), "wait for the worker or init");
  if (slots[SLOT_HOST_MOUNTS].revents) templates_forget_all();
  forget_unused();
  return events > 0;
}

static void run_sandbox(const struct message *prepare) {
  struct plan own = plan_parse(prepare);
  if (!init) start_init();
  network_enter(&own);
  plan_free(&own);
  struct queue unsent = {0};
  message_append(&unsent, prepare);
  /* This fails only if init has, which waiting for it will show. */
  queue_flush(&unsent, to_init, write);
  queue_free(&unsent);
  /* The control socket is init's meanwhile. */
  struct pollfd slots[SLOT_COUNT];
  do await_event(slots, -1, KEEP_UNUSED_MS);
  while (!slots[SLOT_INIT].revents);
  await_init();
}

static void work_ahead(void) {
  network_check_ahead();
  /* A root that is not a template's may be in a workspace, which must be left alone between its jobs. */
  if (plan_find(&base, OP_END_TEMPLATE)) start_init();
}

void launcher_main(void) {
  host_mounts = must(open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC), "watch the host's mounts");
  for (bool has_just_served = false;;) {
    struct pollfd slots[SLOT_COUNT];
    bool is_quiet = !await_event(slots, CONTROL_FD, has_just_served ? WORK_AHEAD_AFTER_MS : KEEP_UNUSED_MS);
    if (is_quiet && has_just_served) work_ahead();
    else if (is_quiet || slots[SLOT_HOST_MOUNTS].revents || slots[SLOT_INIT].revents) discard_waiting_init();
    has_just_served = false;
    if (!slots[SLOT_CONTROL].revents) continue;

    struct message message;
    if (!message_receive(CONTROL_FD, &message)) break;
    if (message.type == CONTROL_BASE) {
      take_base(&message);
      continue;
    }
    /* Anything else was meant for a sandbox that has ended in the meantime. */
    if ((has_just_served = message.type == CONTROL_PREPARE)) run_sandbox(&message);
    message_free(&message);
  }
  discard_waiting_init();
  _exit(EXIT_SUCCESS);
}
