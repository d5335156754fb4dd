/*
 * The kernel starts a set-user-ID or set-group-ID program, or one with file capabilities, without
 * its privileges if the tracer lacks them.
 */
#pragma once

#include "record/ptrace/tracer_private.h"

/* Whether that has happened to a task that is in its PTRACE_EVENT_EXEC stop. */
bool privileges_were_withheld(pid_t tid);

/* Sets the task up to repeat its exec as soon as it is detached. False if it cannot. */
bool privileges_repeat_exec(struct task *task);
