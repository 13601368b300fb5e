/*
 * Makes a copy of a tree that the worker has checked. It is several times quicker than Node's own calls.
 *
 *   execfleet-launcher --unpack RECORDS [OWNER]
 *
 * The copy goes into the current directory, which must be empty and out of any job's reach. The path of each blob comes
 * on stdin, followed by a NUL.
 */
#pragma once
#include <stdnoreturn.h>

noreturn void unpack_main(int count, char **args);
