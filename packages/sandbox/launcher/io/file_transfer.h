/*
 * Transfers files for the worker: in init before a plain job starts and after it has died, and in a session in a
 * process of the job's own. It has the job's rights, follows no link, and opens only regular files and directories.
 */
#pragma once
#include "../protocol/message.h"

/* A relative path is below /workspace. Only ANYWHERE takes an absolute one. */
enum reach { IN_WORKSPACE, ANYWHERE };

/* Answers a REQUEST or a DATA message with one REPLY, and waits until that has been sent. */
void file_transfer_serve(const struct message *message, int job_input, enum reach reach);

/* Call this before the command starts, because a file that is open for writing cannot be executed. */
void file_transfer_close(void);
