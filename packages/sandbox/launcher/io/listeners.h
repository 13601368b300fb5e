/*
 * Sockets that listen inside the sandbox, and that the worker serves. Giving them to the worker adds about a sixth
 * to the cost of a small job, and most jobs never use them. So init holds a plain job's until the job does.
 */
#pragma once
#include "../protocol/plan.h"

#include <poll.h>

void listeners_open(const struct plan *plan);

/* For init's loop, which calls listeners_hand_over when this is ready. That call then does not block. */
struct pollfd listeners_arm(void);
void listeners_hand_over(void);

/* Reads the worker's last receipts, which the next sandbox would take for its own. A refusal no longer matters. */
void listeners_finish(void);

/* `address` is an IP address or, with no use for the port, a path. */
int listener_open(const char *address, uint16_t port);
