/* Judges how much a failure matters: by its kind, and by what its task does next. */
#pragma once

#include "why/failure.h"

/* Sets the weight and standing of one that is about to join the set. */
void failures_rank(const struct failures *failures, struct failure *failure);

/* The task writes to its standard error. */
void failures_note_stderr_write(struct failures *failures, int pid);

/* It has written this line there, or to its standard output. */
void failures_note_message(struct failures *failures, int pid, const char *message);

void failures_note_exec(struct failures *failures, int pid);
void failures_note_exit(struct failures *failures, int pid, int status);
