/*
 * Ranks failures by how likely each is to be the one that the user saw: first by the call and its
 * errno, then by what the task does next.
 */
#pragma once

#include "why/failure.h"

/* Sets the weight and rank of a failure that is about to be added. */
void failures_rank(const struct failures *failures, struct failure *failure);

/* The task writes to its standard error, which is /dev/null if `discarded`. */
void failures_note_stderr_write(struct failures *failures, int pid, bool discarded);

/* The task has written this line to its standard output or standard error. */
void failures_note_message(struct failures *failures, int pid, const char *message, bool discarded);

void failures_note_exec(struct failures *failures, int pid);
void failures_note_exit(struct failures *failures, int pid, int status);
