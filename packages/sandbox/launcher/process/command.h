/* The second half of a job's process: it is confined, and waits for the command that it is to become. */
#pragma once
#include <stdbool.h>
#include <stdnoreturn.h>

/*
 * In a session the process answers requests for files meanwhile, on its stdout. So whatever another process does to a
 * path, a transfer has exactly the rights that a job has.
 */
noreturn void command_await(bool has_terminal, bool is_in_session);
