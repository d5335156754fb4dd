/*
 * All that linetrace knows of a machine is in its struct arch, which x86.c, arm64.c and s390x.c
 * each define. docs/architectures.md lists what a new machine needs.
 */
#pragma once

#include <capstone/capstone.h>
#include <glib.h>

#include "arch/abi.h"
#include "arch/instruction.h"

struct breakpoint_support;
struct decoder;
struct disassembly;
struct semantics;

/* The layout of an entry in the kernel's table of alternatives. */
struct alternative_layout {
	uint8_t size;
	uint8_t length_at, replacement_length_at;
};

/* The machine's numbers for some ELF relocations. */
struct relocation_types {
	uint32_t relative;    /* the load address plus an addend */
	uint32_t global_data; /* a symbol's address, in the GOT */
	uint32_t absolute64, absolute32, absolute32_signed;
};

#define MAX_COMPAT_ENTRIES 4

/* The system calls of 32-bit programs, where their numbers differ from the native ones. */
struct compat_syscalls {
	/* The kernel functions that take such a call, and the one that takes a native call. */
	const char *entries[MAX_COMPAT_ENTRIES], *native_entry;
	int write, writev, execve, execveat, exit, exit_group;
};

struct arch {
	uint32_t machine; /* the ELF machine */
	struct abi abi;
	struct compat_syscalls compat;
	struct relocation_types relocations;
	struct alternative_layout alternatives[4]; /* those that kernels have used */
	/* The GNU property, and the bit in it, that marks a file for shadow stacks; or 0. */
	uint32_t feature_property, shadow_stack_feature;
	cs_arch capstone_arch; /* 0 if it has no use for Capstone */
	cs_mode capstone_mode;
	/*
	 * Fills in `instruction`, whose address is set, from at most `size` bytes. It follows a
	 * module's relocations with decoder_relocate(). False if the bytes do not decode.
	 */
	bool (*decode)(struct decoder *decoder, const uint8_t *bytes, size_t size,
		       struct instruction *instruction);
	/* If set, it may refine a jump or call once `callee` is known, as for a thunk. */
	void (*refine)(const struct decoder *decoder, struct instruction *instruction);
	/* Finds the kinds and hazards that show only in an instruction's surroundings. */
	void (*review)(struct disassembly *disassembly);
	/*
	 * If set, it appends the addresses that the indirect jump at `index` can reach, for tables
	 * that are neither addresses nor distances from their own start. False if it cannot.
	 */
	bool (*jump_targets)(const struct disassembly *disassembly, uint32_t index,
			     GArray *targets);
	/*
	 * Appends the addresses that the code at `address` seems to load into registers. It matches
	 * bytes and does not decode, so the caller must check each result.
	 */
	void (*scan_addresses)(const uint8_t *bytes, size_t size, uint64_t address, GArray *found);
	/* The same for the addresses of what seem to be direct calls of `callee`. */
	void (*scan_calls)(const uint8_t *bytes, size_t size, uint64_t address, uint64_t callee,
			   GArray *found);
	/*
	 * If set, it gives an event filter that matches when the conditional branch is taken, on a
	 * field that holds abi.flags. NULL if the flags do not decide the branch. Free it.
	 */
	char *(*branch_filter)(const uint8_t *bytes, size_t size, const char *field);
	/* If set, it tells whether an instruction leaves memory and the result registers alone. */
	bool (*preserves_result)(const uint8_t *bytes);
	/* What instructions do to values, or NULL if that is not known for this machine. */
	const struct semantics *semantics;
	/* What a ptrace tracer needs, or NULL if there is none for this machine. */
	const struct breakpoint_support *breakpoints;
};

extern const struct arch arch_x86, arch_arm64, arch_s390x;

/* These give NULL for an ELF machine that is not supported. */
const struct arch *arch_find(uint32_t machine);
const struct abi *arch_abi(uint32_t machine);
