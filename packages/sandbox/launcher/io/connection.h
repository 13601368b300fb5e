#pragma once
#include <stdint.h>

/* Connects to a server on the sandbox's loopback. Returns a non-blocking socket, or -1 with errno set. */
int connection_open(uint16_t port);
