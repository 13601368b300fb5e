/*
 * Makes a copy of a tree that the worker has checked and flattened. It is several times quicker than Node's own calls.
 *
 *   execfleet-launcher --unpack ENTRIES DATA share|holes [OWNER]
 *
 * The copy goes into the current directory, which must be empty and out of any job's reach. With `share`, files share
 * DATA's blocks where the file system can do that. With `holes`, runs of zeros take no space.
 */
#pragma once
#include <stdnoreturn.h>

noreturn void unpack_main(int count, char **args);
