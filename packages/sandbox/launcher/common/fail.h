#pragma once
#include <stdnoreturn.h>

/* Where failures are described. The job's process points it at its status pipe. */
extern int failure_fd;

noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns `result`, or, if it is negative, exits with "cannot <action>: <errno's text>". */
long must(long result, const char *action_format, ...) __attribute__((format(printf, 2, 3)));

void *must_allocate(unsigned long bytes);
char *must_copy(const char *text);
