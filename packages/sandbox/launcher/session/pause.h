/*
 * Stops all of a session's processes while a snapshot is taken. A parent is stopped before its children and goes on
 * after them, or a shell would take the pause for a Ctrl-Z. A process that was stopped already stays so.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* The request is answered once nothing runs, or with ETIMEDOUT. Either way, pause_end must follow. */
void pause_begin(uint32_t request);

/* Does a short piece of the work. Returns true if there is more. */
bool pause_advance(void);

void pause_end(void);

/* Answers with EBUSY if a process has gone on, as one can with a timer that sends it SIGCONT. */
void pause_check(uint32_t request);
bool pause_is_on(void);
