/* Makes a stopped thread carry out a system call for the tracer. */
#pragma once

#include "record/ptrace/tracer_private.h"

struct injected_call {
	long number;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	uint64_t instruction; /* the address of a system call instruction, or 0 to find one */
	int requeued_signal;  /* the signal of the thread's stop, if it is to come again afterwards
			       */
};

/*
 * The thread must not be in a stop at the entry of a system call, or at a fork. It is left with its
 * registers and signal mask as they were, in a PTRACE_EVENT_STOP. False if the call failed.
 */
bool inject_syscall(struct task *task, const struct injected_call *call);

/* Waits for the task's next stop, and defers other events. False if it is dying instead. */
bool inject_await_stop(struct task *task);

/* Takes a thread from its PTRACE_EVENT_EXEC stop to one just before the first instruction. */
bool inject_finish_exec(struct task *task);

/* Memory on the thread's stack that it does not use, for a call's arguments; or 0. */
uint64_t inject_scratch_address(const struct task *task);
