/* What init does with the worker's messages while anything runs. */
#pragma once
#include "../process/job.h"

/* Call this when the control socket is readable. It acts on a message once the last of it has come. */
void control_receive(struct job *whole, const struct plan *plan);
