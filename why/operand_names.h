/* Gives the operands on a path their C names and types, from DWARF. */
#pragma once

#include "why/call_frame.h"
#include "why/variables.h"

struct operand_name {
	char *text; /* like "sk->sk_state"; NULL if it has none. The caller frees it */
	struct type type;
};

/* The scalar variable that a register holds just before a step, preferably not a header's. */
struct operand_name register_name(const struct call_frame *frame, uint32_t step, uint8_t number);

/* The scalar that a memory operand of a step covers exactly. */
struct operand_name memory_name(const struct call_frame *frame, uint32_t step,
				const struct operand *memory);

/* The latest step before `step` that may have written the register, or MAP_NONE. */
uint32_t register_writer(const struct call_frame *frame, uint32_t step, uint8_t number);

/* The inlined function of this name that an instruction is in, or MAP_NONE. */
uint32_t scope_named_at(const struct kernel_function *function, uint32_t instruction,
			const char *name);
