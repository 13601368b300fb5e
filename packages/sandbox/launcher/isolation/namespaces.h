#pragma once
#include "../protocol/plan.h"

#include <sys/types.h>

/*
 * What a child is to be: an init that builds its whole sandbox, a zygote, or an init that starts from the zygote's
 * template.
 */
enum role { ROLE_INIT, ROLE_ZYGOTE, ROLE_TEMPLATE_INIT };

/* Like fork, but the child gets the new namespaces that its role needs. An init becomes PID 1 in them. */
pid_t namespaces_fork(const struct plan *plan, enum role role);

void namespaces_set_hostname(const struct plan *plan);
