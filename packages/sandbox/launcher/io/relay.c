#include "relay.h"

#include "../protocol/events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Init's time is not counted against the session, so a flood that nobody reads is slowed down. */
enum { DISCARD_PAUSE_US = 10 * 1000 };

/* More than the kernel holds for a terminal, which reports only the first 4 KiB of that. */
enum { MAX_TERMINAL_BYTES = 256 * 1024 };

static const uint32_t EVENTS[2] = {EVENT_STDOUT, EVENT_STDERR};

static void close_end(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

static ssize_t read_output(struct relay *relay, int stream) {
  static char discarded[64 * 1024];
  int fd = relay->output[stream];
  ssize_t count = relay->is_discarding ? read(fd, discarded, sizeof discarded) : events_add_from(fd, EVENTS[stream], relay->process);
  if (count < 0 && errno != EAGAIN) relay->error = errno;
  if (count == 0 && stream == 0 && relay->reports_end) events_add(EVENT_STDOUT_END, relay->process, 0, "", 0);
  if (count == 0 || (count < 0 && errno != EAGAIN)) close_end(&relay->output[stream]);
  return count;
}

static void write_input(struct relay *relay) {
  int error = queue_flush(&relay->unwritten, relay->input, write);
  /* A socket reports a reset once, to whichever call comes first. */
  if (error == ECONNRESET) relay->error = error;
  if (queue_is_empty(&relay->unwritten)) events_add_reply(relay->input_request, error, NULL, 0);
}

void relay_arm(const struct relay *relay, struct pollfd slots[RELAY_POLL_SLOTS], int64_t now_us) {
  bool reads = relay->is_discarding ? now_us >= relay->discard_at_us : !relay->is_held && !events_are_waiting();
  for (int stream = 0; stream < 2; stream++) slots[stream] = (struct pollfd){.fd = reads ? relay->output[stream] : -1, .events = POLLIN};
  slots[2] = (struct pollfd){.fd = queue_is_empty(&relay->unwritten) ? -1 : relay->input, .events = POLLOUT};
}

void relay_pump(struct relay *relay, const struct pollfd slots[RELAY_POLL_SLOTS], int64_t now_us) {
  for (int stream = 0; stream < 2; stream++) {
    if (slots[stream].revents && read_output(relay, stream) > 0 && relay->is_discarding) relay->discard_at_us = now_us + DISCARD_PAUSE_US;
  }
  /* A terminal that nobody has open is always ready, and yet takes nothing. */
  if (slots[2].revents & POLLHUP) close_end(&relay->input);
  if (slots[2].revents) write_input(relay);
}

void relay_write(struct relay *relay, const struct message *input) {
  relay->input_request = input->request;
  queue_add(&relay->unwritten, input->body, input->length);
  write_input(relay);
}

void relay_end_input(struct relay *relay) {
  /* For a socket, which is still open as the output. */
  if (relay->input >= 0) shutdown(relay->input, SHUT_WR);
  close_end(&relay->input);
  queue_free(&relay->unwritten);
}

void relay_drain(struct relay *relay) {
  for (int stream = 0; stream < 2; stream++) {
    /* Only what is there now: a process may still hold the other end, in the background or outside the sandbox. */
    int fd = relay->output[stream], pending = MAX_TERMINAL_BYTES;
    if (fd < 0 || (!isatty(fd) && ioctl(fd, FIONREAD, &pending) < 0)) continue;
    for (ssize_t count; pending > 0 && (count = read_output(relay, stream)) > 0;) pending -= (int)count;
  }
  relay_end_input(relay);
  relay->is_discarding = true;
}

bool relay_has_output(const struct relay *relay) { return relay->output[0] >= 0 || relay->output[1] >= 0; }

void relay_close(struct relay *relay) {
  relay_end_input(relay);
  close_end(&relay->output[0]);
  close_end(&relay->output[1]);
}
