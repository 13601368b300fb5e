/* What is sent to the worker. Events are queued, so that a worker that does not read cannot hold up a deadline. */
#pragma once
#include "message.h"

#include <sys/types.h>

void events_add(uint32_t type, uint32_t process, uint32_t request, const char *body, size_t length);

/* A reply is an errno as 32 bits, which is 0 for success, and then any result. */
void events_add_reply(uint32_t request, int error, const char *result, size_t length);

/* Reads once from `fd` into an event, and returns what read(2) did. */
ssize_t events_add_from(int fd, uint32_t type, uint32_t process);

bool events_are_waiting(void);

/* Sends as much as the worker takes now. A worker that has gone is noticed on the control socket. */
void events_send_some(void);

/* Blocks, so no process of a job may be waiting for this one to stop it. */
void events_send_all(void);

/* Called in a new process, which must not send its parent's events. */
void events_forget(void);
