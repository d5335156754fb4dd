/*
 * Hides from a program what breakpoints do to its signal state. If a thread traps while the signal
 * is blocked or ignored, the kernel unblocks it and resets its action to SIG_DFL, before the tracer
 * hears of it. So the tracer keeps a copy of both, which HOOK_SIGNALS and signal deliveries update.
 *
 * The mask is put back at once. The action is put back only when it matters, since setting SIG_IGN
 * would discard the pending traps of other threads, which would then go on in mid-instruction.
 */
#pragma once

#include "record/ptrace/tracer_private.h"

/* A copy of `parent`, or the default actions if that is NULL. Release it with g_rc_box_release().
 */
struct signal_actions *signal_actions_new(const struct signal_actions *parent);

/* Resets the handlers, as exec does. Ignored signals stay so. */
void signal_actions_drop_handlers(struct signal_actions *actions);

/* Reads the state from the kernel, for a task that is to be tracked from now on. */
void signal_state_read(struct task *task);

/* Takes the state of SIGTRAP from what a notifier has left at the stack pointer. */
void signal_state_read_notifier(struct task *task, uint64_t sp);

/* Repairs the state after a breakpoint has raised `signal`. */
void signal_state_repair(struct task *task, int signal);

/* Puts back the actions that have been reset. The task must be in a stop that inject.h allows. */
void signal_state_restore(struct task *task);

/* Prepares to deliver one of the program's own signals. Gives the signal to resume with, or 0. */
int signal_state_deliver(struct task *task, const siginfo_t *info, uint64_t sp);

/* Whether the system call can change the state. `first_argument` is NULL if it is not known. */
bool signal_state_depends_on(long syscall, const uint64_t *first_argument);

/* Call these at each PTRACE_EVENT_STOP, and at each entry and exit of a system call. */
void signal_state_note_stop(struct task *task);
void signal_state_note_entry(struct task *task);
void signal_state_note_exit(struct task *task, bool succeeded);
