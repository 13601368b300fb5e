/* Frames on the two sockets: a header of four 32-bit little-endian numbers, then the body. */
#pragma once
#include "../common/queue.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CONTROL_FD = 0, EVENT_FD = 1 };

/* src/launcher/wire.ts has the same numbers, and says what each message is for. */
enum {
  CONTROL_PREPARE = 1, CONTROL_RUN, CONTROL_LEASE, CONTROL_STOP, CONTROL_REQUEST, CONTROL_DATA, CONTROL_DONE,
  CONTROL_BASE, CONTROL_SPAWN, CONTROL_INPUT, CONTROL_ADJUST
};
enum { EVENT_HELLO = 1, EVENT_STDOUT, EVENT_STDERR, EVENT_REPORT, EVENT_REPLY, EVENT_FAULT, EVENT_STDOUT_END };

/* The process id of the sandbox as a whole. The worker numbers a session's jobs from 1. */
enum { WHOLE_SANDBOX = 0 };

struct header {
  uint32_t type;
  uint32_t process; /* Which of the sandbox's jobs it is about. */
  uint32_t request; /* A reply has that of its request. 0 if no reply is wanted. */
  uint32_t length;
};

struct message {
  uint32_t type, process, request, length;
  char *body;
};

struct header header_encode(uint32_t type, uint32_t process, uint32_t request, size_t length);

enum arrival { ARRIVAL_PARTIAL, ARRIVAL_WHOLE, ARRIVAL_CLOSED };

/*
 * Reads once, so it does not block if `fd` is readable. It never reads past one message, because the launcher and
 * init take turns at the same socket. A process has one message in progress at a time.
 */
enum arrival message_read_some(int fd, struct message *message);
bool message_is_partly_read(void);

/* Called in a new process, which must not go on with its parent's message. */
void message_forget_partial(void);

/* False once the other end has closed. */
bool message_receive(int fd, struct message *message);
/*
 * Waits for a message from the worker. Returns false if the worker has gone, or the launcher has closed `liveness_fd`.
 */
bool message_await(struct message *message, int liveness_fd);
/* For sending a message on, as it came. */
void message_append(struct queue *queue, const struct message *message);
void message_free(struct message *message);

bool write_all(int fd, const char *bytes, size_t length);
