/* Reads and changes a thread that is in a ptrace stop. A thread can be killed at any moment. */
#pragma once

#include <sys/types.h>

#include "arch/arch.h"
#include "arch/breakpoints.h"

struct tracee_registers {
	uint64_t values[MAX_PTRACE_REGISTERS];
};

/* The machine that we run on, and its table. The table is NULL if ptrace is not supported here. */
uint32_t tracee_machine(void);
const struct breakpoint_support *tracee_support(void);

/* tracee_register(&registers, pc) is an lvalue. The names are those of struct ptrace_registers. */
#define tracee_register(set, name) ((set)->values[tracee_support()->registers.name])

/* False for a 32-bit thread too. */
bool tracee_get_registers(pid_t tid, struct tracee_registers *registers);
void tracee_set_registers(pid_t tid, const struct tracee_registers *registers);

static inline uint64_t signal_bit(int number)
{
	return 1ULL << (number - 1);
}

uint64_t tracee_get_signal_mask(pid_t tid);
void tracee_set_signal_mask(pid_t tid, uint64_t mask);

/* Whether an instruction has raised a SIGTRAP or SIGILL that the thread has not reported yet. */
bool tracee_has_pending_trap(pid_t tid);

/*
 * Restarts a system call that has failed with EINTR, unless a signal handler runs first. Calls such
 * as epoll_wait() fail so when a tracer interrupts them, and under ptrace even for ignored signals.
 */
void tracee_undo_interruption(pid_t tid, struct tracee_registers *registers);

/* The text of /proc/TID/status, or "". The thread need not be stopped. */
char *tracee_read_status(pid_t tid);

/* The number in a column, from 0, of one of its fields; or 0. */
uint64_t status_number(const char *status, const char *field, unsigned int column, int base);
