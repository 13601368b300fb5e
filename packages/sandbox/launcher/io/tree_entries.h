/* The requests that a tree needs beside those for its files: links, modes, times, owners and an overlay's marks. */
#pragma once
#include "../protocol/plan.h"

/*
 * Carries out a step on the entry that it names in `parent`, and follows no link. Returns the length of what it put in
 * `answer`, or -1 with errno set.
 */
int tree_entry_step(const struct step *step, int parent, char *answer, size_t room);
