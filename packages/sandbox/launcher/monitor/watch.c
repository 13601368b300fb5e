#include "watch.h"

#include "../common/clock.h"
#include "../common/fail.h"
#include "../io/listeners.h"
#include "../protocol/events.h"
#include "../session/jobs.h"
#include "../session/pause.h"
#include "control.h"
#include "reap.h"
#include "whole.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { SLOT_CHILDREN, SLOT_CONTROL, SLOT_LIVENESS, SLOT_EVENTS, SLOT_LISTENERS, FIXED_SLOTS };
enum { SLOT_COMMAND = RELAY_POLL_SLOTS, SLOTS_PER_JOB };

/* A stream of orphans must not keep init from its deadlines. */
enum { REAPED_AT_ONCE = 64, READS_AT_ONCE = 64 };

enum { PAUSING_POLL_US = 1000 };

static int watch_children(void) {
  sigset_t child_ended;
  sigemptyset(&child_ended);
  sigaddset(&child_ended, SIGCHLD);
  must(sigprocmask(SIG_BLOCK, &child_ended, NULL), "block SIGCHLD");
  return must(signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK), "watch for SIGCHLD");
}

static int64_t next_deadline(const struct job *whole, int64_t now) {
  int64_t next = whole_next_deadline();
  for (const struct job *job = whole->next; job && !whole->deadlines.reason; job = job->next) {
    if (job->relay.discard_at_us > now) next = earlier(next, job->relay.discard_at_us);
  }
  return next;
}

/* Waits until `latest` at most, and moves the bytes that can be moved. Returns the fixed slots. */
static const struct pollfd *wait_and_relay(struct job *whole, int children_fd, int liveness_fd, int64_t latest) {
  static struct queue room;
  size_t count = FIXED_SLOTS;
  for (const struct job *job = whole; job; job = job->next) count += SLOTS_PER_JOB;
  struct pollfd *slots = (struct pollfd *)queue_reserve(&room, count * sizeof *slots), *own = slots + FIXED_SLOTS;

  events_send_some();
  int64_t now = now_us();
  slots[SLOT_CHILDREN] = (struct pollfd){.fd = children_fd, .events = POLLIN};
  slots[SLOT_CONTROL] = (struct pollfd){.fd = CONTROL_FD, .events = POLLIN};
  slots[SLOT_LIVENESS] = (struct pollfd){.fd = liveness_fd, .events = POLLIN};
  slots[SLOT_EVENTS] = (struct pollfd){.fd = events_are_waiting() ? EVENT_FD : -1, .events = POLLOUT};
  slots[SLOT_LISTENERS] = listeners_arm();
  for (const struct job *job = whole; job; job = job->next, own += SLOTS_PER_JOB) {
    relay_arm(&job->relay, own, now);
    own[SLOT_COMMAND] = (struct pollfd){.fd = queue_is_empty(&job->unsent) ? -1 : job->command, .events = POLLOUT};
  }
  int64_t remaining_us = earlier(latest, next_deadline(whole, now)) - now;
  must(poll(slots, count, remaining_us <= 0 ? 0 : (int)earlier(remaining_us / 1000 + 1, INT_MAX)), "wait for the job");

  own = slots + FIXED_SLOTS;
  now = now_us();
  for (struct job *job = whole; job; job = job->next, own += SLOTS_PER_JOB) {
    relay_pump(&job->relay, own, now);
    if (own[SLOT_COMMAND].revents) job_flush(job);
  }
  return slots;
}

void watch_sandbox(struct job *whole, const struct plan *plan, const struct message *run, int liveness_fd) {
  int children_fd = watch_children();
  whole_start(whole, plan, run);

  for (bool may_have_ended_children = false;;) {
    whole_check();
    if (whole_is_over()) break;
    int64_t latest = whole->deadlines.reason ? INT64_MAX : jobs_check(whole);
    latest = earlier(latest, may_have_ended_children ? 0 : pause_advance() ? now_us() + PAUSING_POLL_US : INT64_MAX);
    const struct pollfd *slots = wait_and_relay(whole, children_fd, liveness_fd, latest);
    /* When PID 1 exits, the kernel kills everything in its namespace. */
    if (slots[SLOT_LIVENESS].revents) _exit(EXIT_FAILURE);
    if (slots[SLOT_CHILDREN].revents) may_have_ended_children = read(children_fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) > 0;
    for (int reaped = 0; may_have_ended_children && reaped < REAPED_AT_ONCE && !whole_is_over(); reaped++)
      may_have_ended_children = reap_one(whole, WITHOUT_WAITING).pid > 0;
    if (whole_is_over()) break;
    if (slots[SLOT_LISTENERS].revents) listeners_hand_over();
    /* A renewal of the lease must not wait behind the jobs' messages for many turns. */
    struct pollfd control = slots[SLOT_CONTROL];
    for (int reads = 0; control.revents && reads < READS_AT_ONCE; reads++) {
      control_receive(whole, plan);
      must(poll(&control, 1, 0), "look for messages");
    }
  }
  whole_finish();
}
