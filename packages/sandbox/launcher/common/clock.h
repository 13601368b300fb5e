#pragma once
#include <stdint.h>
#include <sys/time.h>

/* The time on CLOCK_MONOTONIC. */
int64_t now_us(void);

static inline int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

static inline int64_t microseconds(struct timeval time) { return time.tv_sec * 1000000 + time.tv_usec; }
