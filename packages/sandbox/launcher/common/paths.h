/* Path look-ups that follow no link, because an earlier job may have planted one. */
#pragma once
#include <stdbool.h>

/* An O_PATH descriptor for `path`, taking `root` as "/", or -1. */
int open_without_links(int root, const char *path);
int open_without_links_as(int root, const char *path, int flags);

/* Opens `path` in the new root, first creating it and its parents if need be. */
int open_creating(const char *path, bool as_directory);

/* Opens the directory that holds `path`, and points `name` at the last component. */
int open_parent(const char *path, const char **name);

bool is_directory(int fd);
