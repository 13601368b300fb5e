/*
 * Making and destroying a network namespace is slow, so the launcher keeps one for each recent subject, for as long as
 * none of that subject's jobs has used it.
 */
#pragma once
#include "../protocol/plan.h"

/* Moves the launcher to the namespace that the plan's sandbox is to have. Without a subject, that is a new one. */
void network_enter(const struct plan *plan);

/* Checks the last sandbox's namespace and replaces it if it was used, so that its subject's next job waits for neither. */
void network_check_ahead(void);

void network_forget_unused(int64_t since_us);
void network_forget_all(void);
