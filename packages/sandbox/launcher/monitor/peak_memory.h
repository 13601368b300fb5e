/* The most memory that a plain job's processes had. The cgroup's own peak also counts the files that they wrote or were the first to read. */
#pragma once
#include <stdint.h>

/* Called whenever the meters are read. */
void peak_memory_sample(void);

/* Called once the processes are dead. `largest_bytes` is the peak of the largest of them. */
int64_t peak_memory_without_files(int64_t cgroup_peak_bytes, int64_t largest_bytes);
