/* Copies one job's output to the worker, and the worker's live input to the job. Nothing here blocks. */
#pragma once
#include "../common/queue.h"
#include "../protocol/message.h"

#include <poll.h>

enum { RELAY_POLL_SLOTS = 3 };

/* A descriptor is -1 if there is none, or once it has ended. A terminal or a socket has no second output. */
struct relay {
  uint32_t process;
  int input, output[2];
  struct queue unwritten;
  uint32_t input_request; /* Answered once `unwritten` is empty. */
  bool is_held;           /* The worker has asked for no more output for now. */
  bool reports_end;       /* Whoever writes the input is told when stdout has ended. */
  bool is_discarding;     /* The job has ended, and only what it left in the background still writes. */
  int64_t discard_at_us;
  int error; /* Why the output ended, unless that was its proper end. */
};

/* relay_arm fills in the poll slots, and relay_pump handles those that are ready. */
void relay_arm(const struct relay *relay, struct pollfd slots[RELAY_POLL_SLOTS], int64_t now_us);
void relay_pump(struct relay *relay, const struct pollfd slots[RELAY_POLL_SLOTS], int64_t now_us);

/* The worker sends the next INPUT, or ends the input, only once this one has been answered. */
void relay_write(struct relay *relay, const struct message *input);
void relay_end_input(struct relay *relay);

/* Sends the output that is there now, and ends the input. Later output is discarded. */
void relay_drain(struct relay *relay);

bool relay_has_output(const struct relay *relay);
void relay_close(struct relay *relay);
