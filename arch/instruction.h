/* What the planner knows of one machine instruction. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum instruction_kind {
	INSTRUCTION_PLAIN,
	INSTRUCTION_INERT, /* changes nothing: a nop, a landing mark, ftrace's stub */
	INSTRUCTION_JUMP,
	INSTRUCTION_BRANCH, /* jumps or falls through */
	INSTRUCTION_CALL,
	INSTRUCTION_RETURN,
	INSTRUCTION_TRAP,
	INSTRUCTION_UNKNOWN, /* bytes that did not decode */
};

struct instruction {
	uint64_t address;
	uint64_t target;    /* of a direct jump, branch or call, else 0 */
	uint64_t reference; /* an address that it loads or indexes, which may be a jump table's */
	const char *callee; /* the symbol that `target` starts, if that is outside the function */
	const char *import; /* the function that `target` is the PLT stub of, or NULL */
	const char *hazard; /* why a probe must not go here, or NULL */
	uint32_t size;
	uint8_t kind;
	bool indirect; /* its target is computed */
	bool selects;  /* it picks a value by a condition, in place of a branch */
	bool stores;   /* it writes memory, and not by the stack pointer. Rare forms are left out */
	bool vector;   /* it may work on several values at once */
	bool padding;  /* compilers fill gaps with it */
	bool costly;   /* a probe here is slow to set up, so only a kretprobe should use it */
	bool traced;   /* ftrace's stub: a kernel function without one is notrace */
	bool breakpoint; /* what the kernel puts in place of a probed instruction */
};
