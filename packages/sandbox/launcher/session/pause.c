#include "pause.h"

#include "../common/clock.h"
#include "../common/queue.h"
#include "../monitor/processes.h"
#include "../protocol/events.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { MAX_PAUSING_US = 10 * 1000 * 1000, MAX_SCAN_US = 200 * 1000 };

static bool is_on;
static uint32_t request;
static int64_t give_up_at;

/* The ids of the processes that were stopped here, in that order. */
static struct queue stopped;

static bool is_moving(int thread, void *unused) {
  (void)unused;
  struct process process;
  return process_read(thread, "stat", &process) && !strchr("TtZX", process.state);
}

static bool has_moving_thread(int directory, const char *threads) {
  return processes_any(directory, threads, is_moving, NULL, INT64_MAX);
}

static void remember(pid_t pid) {
  const pid_t *pids = (const pid_t *)stopped.bytes;
  for (size_t at = 0; at < stopped.length / sizeof pid; at++) {
    if (pids[at] == pid) return;
  }
  queue_add(&stopped, &pid, sizeof pid);
}

static bool stop_if_parent_is(int directory, void *any_moving) {
  char parents_threads[32];
  struct process process;
  if (!process_read(directory, "stat", &process) || !has_moving_thread(directory, "task")) return false;
  *(bool *)any_moving = true;
  snprintf(parents_threads, sizeof parents_threads, "/proc/%d/task", process.parent);
  if (process.parent > 1 && has_moving_thread(AT_FDCWD, parents_threads)) return false;
  kill(process.pid, SIGSTOP);
  remember(process.pid);
  return false;
}

void pause_begin(uint32_t asked) {
  is_on = true;
  request = asked;
  give_up_at = now_us() + MAX_PAUSING_US;
}

bool pause_advance(void) {
  if (request == 0) return false;
  bool any_moving = false;
  int64_t until_us = now_us() + MAX_SCAN_US;
  processes_any(AT_FDCWD, "/proc", stop_if_parent_is, &any_moving, until_us);
  any_moving |= now_us() >= until_us;
  if (any_moving && now_us() < give_up_at) return true;
  events_add_reply(request, any_moving ? ETIMEDOUT : 0, NULL, 0);
  request = 0;
  return false;
}

static bool is_process_moving(int directory, void *unused) {
  (void)unused;
  return has_moving_thread(directory, "task");
}

void pause_check(uint32_t asked) {
  events_add_reply(asked, processes_any(AT_FDCWD, "/proc", is_process_moving, NULL, now_us() + MAX_SCAN_US) ? EBUSY : 0, NULL, 0);
}

void pause_end(void) {
  const pid_t *pids = (const pid_t *)stopped.bytes;
  for (size_t at = stopped.length / sizeof *pids; at > 0; at--) kill(pids[at - 1], SIGCONT);
  queue_free(&stopped);
  is_on = false;
  request = 0;
}

bool pause_is_on(void) { return is_on; }
