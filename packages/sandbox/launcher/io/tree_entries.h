/* The requests that a tree needs beside those for its files: links, modes, times, owners and an overlay's marks. */
#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

/*
 * Carries out a step on the entry that it names in `parent`, and follows no link. Returns the length of what it put in
 * `answer`, or -1 with errno set.
 */
int tree_entry_step(const struct step *step, int parent, char *answer, size_t room);

/* Unlike chmod(2) it follows no link, even one that a running process puts there meanwhile. */
int tree_entry_set_mode(int parent, const char *name, mode_t mode);
