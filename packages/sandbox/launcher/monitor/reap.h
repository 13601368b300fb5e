#pragma once
#include "../process/job.h"

enum patience { WITHOUT_WAITING, WAITING };

/* `pid` is 0 if no child has ended yet, and -1 if there is no child. */
struct reaped {
  pid_t pid;
  int status;
};

/* Reaps one child, and adds what it used to the job that it belonged to. */
struct reaped reap_one(struct job *whole, enum patience patience);

bool reap_has_children(void);
