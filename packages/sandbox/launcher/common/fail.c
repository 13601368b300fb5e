#include "fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int failure_fd = STDERR_FILENO;

void die(const char *format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  dprintf(failure_fd, "%s\n", text);
  _exit(EXIT_FAILURE);
}

long must(long result, const char *action_format, ...) {
  if (result >= 0) return result;
  int cause = errno;
  char action[1024];
  va_list arguments;
  va_start(arguments, action_format);
  vsnprintf(action, sizeof action, action_format, arguments);
  va_end(arguments);
  die("cannot %s: %s", action, strerror(cause));
}

void *must_allocate(unsigned long bytes) {
  void *memory = calloc(1, bytes);
  if (!memory) die("cannot allocate %lu bytes", bytes);
  return memory;
}

char *must_copy(const char *text) { return strcpy(must_allocate(strlen(text) + 1), text); }
