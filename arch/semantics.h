/*
 * What instructions do to registers, flags and memory, in a form that is the same for every
 * machine. An instruction is lifted to one struct operation. Only x86-64 has semantics so far.
 */
#pragma once

#include "arch/disassembly.h"

#define REGISTERS 16
#define NO_REGISTER 0xff
#define ARGUMENTS 6

enum operand_kind {
	OPERAND_UNKNOWN,
	OPERAND_NUMBER,
	OPERAND_REGISTER,
	OPERAND_MEMORY, /* at `base` + `index` * `scale` + `number` */
};

struct operand {
	uint8_t kind, size;
	uint8_t base, index, scale;
	int64_t number;
	bool is_global; /* it has no base, and `number` is an address in the function's own file */
};

enum operation_kind {
	OPERATION_OTHER, /* only its `clobbers` are known */
	OPERATION_MOVE,
	OPERATION_EXTEND, /* a move that keeps the sign */
	OPERATION_ADDRESS,
	OPERATION_PUSH,
	OPERATION_POP,
	OPERATION_LEAVE, /* takes the stack pointer from `from`, then pops `to` */
	OPERATION_ADD,
	OPERATION_SUBTRACT,
	OPERATION_AND,
	OPERATION_OR,
	OPERATION_XOR,
	OPERATION_LEFT,
	OPERATION_RIGHT,
	OPERATION_RIGHT_SIGNED,
	OPERATION_NEGATE,
	/* Conditional selects: these depend on `condition`, with no branch. */
	OPERATION_MOVE_IF,
	OPERATION_SET_IF,
	OPERATION_ADD_CARRY,
	OPERATION_SUBTRACT_CARRY,
};

/* Of the latest comparison. The opposite of each is one more. */
enum condition {
	CONDITION_UNKNOWN = 0,
	CONDITION_OVERFLOW = 2,
	CONDITION_BELOW = 4,
	CONDITION_EQUAL = 6,
	CONDITION_BELOW_OR_EQUAL = 8,
	CONDITION_NEGATIVE = 10,
	CONDITION_LESS = 12,
	CONDITION_LESS_OR_EQUAL = 14,
};

enum flag {
	FLAG_CARRY = 1 << 0,
	FLAG_ZERO = 1 << 1,
	FLAG_SIGN = 1 << 2,
	FLAG_OVERFLOW = 1 << 3,
	FLAGS_ALL = 15,
};

/* A write of four bytes to a register clears the rest of it, and a shorter one leaves the rest. */
struct operation {
	uint8_t kind;
	uint8_t condition;   /* of a branch too */
	uint8_t flags_set;   /* from the result */
	bool clobbers_flags; /* those that it does not set become unknown */
	bool discards;	     /* it is done for the flags alone */
	uint16_t clobbers;   /* a bit for each register; for a call, those that carry results */
	struct operand to, from;
};

static inline bool operation_selects(const struct operation *operation)
{
	return operation->kind >= OPERATION_MOVE_IF;
}

static inline bool operation_compares(const struct operation *operation)
{
	return operation->discards && operation->flags_set;
}

/* Registers go by the lifter's own numbers here, not by DWARF's. */
struct semantics {
	uint8_t result, stack, arguments[ARGUMENTS];
	uint16_t callee_saved; /* a bit for each register */
	uint8_t dwarf_registers[REGISTERS];
	uint8_t ptrace_registers[REGISTERS]; /* their positions in NT_PRSTATUS */
	/* The offsets of a system call's arguments in the struct pt_regs that its handler gets. */
	uint8_t saved_arguments[ARGUMENTS];
	const char *handler_prefix; /* of the handlers that read those offsets */
	/* Turns the value of abi.flags into a set of enum flag. */
	uint8_t (*flags_read)(uint64_t flags_register);
	/*
	 * Whether the code seems to store to a structure's member at this offset. It matches bytes
	 * and does not decode, so it may be wrong to say so.
	 */
	bool (*may_store)(const uint8_t *bytes, size_t size, int64_t offset);
	/* Fills in one operation for each instruction. */
	void (*lift)(const struct disassembly *disassembly, struct operation *operations);
};

extern const struct semantics x86_semantics;
