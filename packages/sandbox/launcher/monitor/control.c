#include "control.h"

#include "../common/fail.h"
#include "../io/inspect.h"
#include "../io/terminal.h"
#include "../session/jobs.h"
#include "../session/pause.h"
#include "deadlines.h"
#include "whole.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void adjust(struct job *job, const struct message *message) {
  struct step step = plan_parse_step(message);
  switch (step.op) {
    /* To the process group, as a terminal sends Ctrl-C. There is none until the process has confined itself. */
    case OP_SIGNAL: if (job->pid && kill(-job->pid, (int)step_number(&step, 0)) < 0) kill(job->pid, (int)step_number(&step, 0)); break;
    case OP_RESIZE: terminal_resize(job->relay.input, &step); break;
    case OP_END_INPUT: relay_end_input(&job->relay); break;
    case OP_HOLD: job->relay.is_held = step_number(&step, 0); break;
    case OP_PAUSE: pause_begin(message->request); break;
    case OP_CHECK_PAUSE: pause_check(message->request); break;
    case OP_RESUME: pause_end(); break;
    default: die("the worker sent an unknown adjustment");
  }
}

/* Init answers only what cannot block and changes nothing. A job's own process moves the files. */
static void answer(const struct message *message) {
  struct step step = plan_parse_step(message);
  if (step.op == OP_INSPECT) inspect_path(step.args[0], message->request);
  else if (step.op == OP_MEASURE) whole_measure(message->request);
  else die("a request for files arrived while a job was running");
}

static void run(struct job *job, const struct message *message) {
  struct plan command = plan_parse(message);
  deadlines_arm(job, &command);
  plan_free(&command);
  for (enum meter meter = 0; meter < METER_FILE_BYTES; meter++) job->meters_at_start[meter] = cgroup_read(meter);
  job_send(job, message);
}

static void act_on_whole(struct job *whole, const struct message *message) {
  struct plan lease;
  switch (message->type) {
    case CONTROL_LEASE:
      lease = plan_parse(message);
      whole_renew_lease(&lease);
      plan_free(&lease);
      break;
    case CONTROL_STOP: whole_stop(); break;
    case CONTROL_REQUEST: answer(message); break;
    case CONTROL_INPUT: relay_write(&whole->relay, message); break;
    case CONTROL_ADJUST: adjust(whole, message); break;
    default: die("message %u arrived while a job was running", message->type);
  }
}

static void act_on_member(struct job *job, const struct message *message) {
  switch (message->type) {
    case CONTROL_REQUEST:
    case CONTROL_DATA: job_send(job, message); break;
    case CONTROL_RUN: run(job, message); break;
    case CONTROL_STOP: deadlines_stop(job, "stopped", deadlines_cancel_grace(job)); break;
    case CONTROL_INPUT: relay_write(&job->relay, message); break;
    case CONTROL_ADJUST: adjust(job, message); break;
    default: die("message %u is not one for a job in a session", message->type);
  }
}

void control_receive(struct job *whole, const struct plan *plan) {
  struct message message;
  enum arrival arrival = message_read_some(CONTROL_FD, &message);
  if (arrival == ARRIVAL_CLOSED) _exit(EXIT_SUCCESS);
  if (arrival == ARRIVAL_PARTIAL) return;

  /* A message for a job that has ended is dropped. The job's report has told the worker to expect no reply. */
  struct job *job = jobs_find(whole, message.process);
  if (job == whole) {
    act_on_whole(whole, &message);
  } else {
    if (!plan_find(plan, OP_SESSION)) die("a message for a job in a session arrived outside one");
    whole_expect_activity();
    if (job) act_on_member(job, &message);
    else if (message.type == CONTROL_SPAWN) jobs_spawn(whole, plan, &message);
  }
  message_free(&message);
}
