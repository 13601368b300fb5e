#pragma once
#include <stdnoreturn.h>

/* Starts an init for each of the worker's sandboxes, one at a time, and removes its cgroups afterwards. */
noreturn void launcher_main(void);
