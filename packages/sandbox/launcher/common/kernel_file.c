#include "kernel_file.h"

#include "fail.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void write_kernel_file(int directory, const char *path, const char *format, ...) {
  char value[128];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(value, sizeof value, format, arguments);
  va_end(arguments);

  int fd = must(openat(directory, path, O_WRONLY | O_CLOEXEC), "open %s", path);
  must(write(fd, value, strlen(value)), "write %s to %s", value, path);
  close(fd);
}
