/* Handles the stops that breakpoints lead to: signals, and the system calls that have hooks. */
#pragma once

#include "record/ptrace/tracer_private.h"

/* Takes a signal that is a breakpoint's, or passes on one of the program's own. */
void traps_handle_signal(struct task *task);

void traps_handle_syscall(struct task *task);

/* Takes in the files that the task's process has loaded and unloaded. */
void traps_update_libraries(struct task *task);

/* Lets the tasks go that were held until the threads which they are to trace had been detached. */
void traps_release_held(struct tracer *tracer);
