/* What a ptrace tracer must know of a machine: its registers, its traps, and how to patch code. */
#pragma once

#include "arch/instruction.h"
#include "lib/util/address_array.h"

#define MAX_PTRACE_REGISTERS 34
#define MAX_PATCH_SIZE 4
#define MAX_LOAD_SIZE 8
#define SYSCALL_ARGUMENTS 6

/* Positions in the kernel's NT_PRSTATUS register set, which is an array of 64-bit words. */
struct ptrace_registers {
	uint8_t count;
	uint8_t pc, sp, flags;
	uint8_t syscall_number, syscall_result, syscall_arguments[SYSCALL_ARGUMENTS];
	/* Holds the number of the system call in progress, and decides whether that is restarted.
	 */
	uint8_t syscall_in_progress;
	bool restarts_after_stop; /* the kernel decides on a restart after a signal's ptrace stop */
};

struct machine_code {
	const char *bytes;
	uint8_t size;
};

/*
 * The body for a function that does nothing. It stores SIGTRAP's struct sigaction at the stack
 * pointer and the signal mask after that, traps, and returns with all registers as they were.
 */
struct notifier_code {
	struct machine_code code;
	uint8_t trap_offset;
};

struct breakpoint_support {
	struct ptrace_registers registers;
	/* Every patch has the size of `trap`, so that other threads see all of it or none. */
	struct machine_code trap, nop;
	struct machine_code syscall, return_instruction;
	struct notifier_code notifier;
	uint8_t trap_advance; /* how far the program counter is past a trap that has fired */
	int trap_si_code;
	/* Whether the instruction raises SIGTRAP as `trap` does. */
	bool (*is_trap)(const uint8_t *bytes);
	/* If a jump to these bytes raises SIGILL at once, how many of them decide that; else 0. */
	unsigned int (*undefined_size)(const uint8_t *bytes);
	/*
	 * The targets that one patch can give to a conditional branch, and the patch's address.
	 * False if the branch cannot be redirected.
	 */
	bool (*branch_reach)(const struct instruction *branch, const uint8_t *bytes,
			     struct range *reach, uint64_t *patch_address);
	/* Writes the patch for a target within that reach. */
	void (*branch_redirect)(const struct instruction *branch, const uint8_t *bytes,
				uint64_t target, uint8_t *patch);
	/* These write an instruction of at most MAX_LOAD_SIZE bytes, and give its size. */
	unsigned int (*encode_syscall_number)(uint32_t number, uint8_t *bytes);
	unsigned int (*encode_jump)(uint64_t from, uint64_t to, uint8_t *bytes);
};

extern const struct breakpoint_support x86_breakpoints, arm64_breakpoints;
