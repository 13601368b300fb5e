/* Files and links in a root that is being built. The directories above them are made as needed. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

void root_file_write(const char *path, const char *content, size_t length);

/* A step's argument cannot hold a NUL. */
void root_file_write_hex(const char *path, const char *hex);

/* False if the file cannot be opened, or has an ACL, which a copy would lose. */
bool root_file_copy(const char *path, const char *host_path);

void root_file_link(const char *path, const char *destination);
