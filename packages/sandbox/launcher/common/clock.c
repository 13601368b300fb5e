#include "clock.h"

#include "fail.h"

#include <time.h>

int64_t now_us(void) {
  struct timespec time;
  must(clock_gettime(CLOCK_MONOTONIC, &time), "read the clock");
  return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}
