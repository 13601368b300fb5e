/* A pseudo-terminal from the sandbox's own /dev/pts. Each of these steps names a number of columns and of rows. */
#pragma once
#include "../protocol/plan.h"

/* Gives the master in `ends[0]` and the job's end in `ends[1]`. Returns -1 with errno set if there is none to be had. */
int terminal_open(const struct step *size, int ends[2]);

/* The kernel tells the foreground process. Nothing happens if `master` is no terminal. */
void terminal_resize(int master, const struct step *size);

/* Called in the job's process, which must lead a session: the terminal becomes its own, and its three streams. */
void terminal_take(int fd);
