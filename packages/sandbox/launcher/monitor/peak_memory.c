#include "peak_memory.h"

#include "../isolation/cgroup.h"

static int64_t sampled_bytes;

static int64_t larger(int64_t one, int64_t other) { return one > other ? one : other; }

void peak_memory_sample(void) { sampled_bytes = larger(sampled_bytes, cgroup_read(METER_ANON_BYTES)); }

/* The files are still charged now, when nothing else is. They may have grown since the peak, so what was seen is a floor. */
int64_t peak_memory_without_files(int64_t cgroup_peak_bytes, int64_t largest_bytes) {
  int64_t seen_bytes = larger(largest_bytes, sampled_bytes);
  if (cgroup_peak_bytes <= seen_bytes) return cgroup_peak_bytes;
  return larger(cgroup_peak_bytes - larger(cgroup_read(METER_FILE_BYTES), 0), seen_bytes);
}
