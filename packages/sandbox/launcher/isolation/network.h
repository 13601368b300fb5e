#pragma once
#include <stdbool.h>

void network_enable_loopback(void);

/* A root job has no capability over its network, and would otherwise be unable to listen on port 80. */
void network_open_low_ports(void);

/* Moves this process to a new network namespace, and records its counters as the baseline. */
void network_renew(void);

/* True if no packet has been sent or refused since then, and no socket or flow label is left. */
bool network_is_untouched(void);

/* Closes the counters' files. A child calls this, since it has no use for them. */
void network_stop_watching(void);
