#pragma once

/* Writes a setting in /proc or a cgroup. The kernel takes each in a single write. */
void write_kernel_file(int directory, const char *path, const char *format, ...) __attribute__((format(printf, 3, 4)));
