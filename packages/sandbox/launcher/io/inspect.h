#pragma once
#include <stdint.h>

/*
 * Replies with what is at a path, without following a link at its end: "MODE DEVICE INODE SIZE CHANGED_NS DESTINATION".
 * The last is empty but for a link.
 */
void inspect_path(const char *path, uint32_t request);
