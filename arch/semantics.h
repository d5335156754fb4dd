/*
 * What instructions do to registers, flags and memory, in a form that is the same for every
 * machine. An instruction is lifted to one struct operation. x86-64 and arm64 have semantics.
 */
#pragma once

#include "arch/disassembly.h"

#define MAX_REGISTERS 32
#define NO_REGISTER 0xff
#define MAX_ARGUMENTS 8
#define SYSCALL_ARGUMENTS 6

enum operand_kind {
	OPERAND_UNKNOWN,
	OPERAND_NUMBER,
	OPERAND_REGISTER, /* `base`, extended, shifted, inverted, and then plus `number` */
	OPERAND_MEMORY,	  /* at `base` + `index` * `scale` + `number` */
};

struct operand {
	uint8_t kind, size;
	uint8_t base, index, scale;
	int64_t number;
	bool is_global; /* it has no base, and `number` is an address in the function's own file */
	bool has_short_index; /* only the low four bytes of `index` count */
	bool is_signed;	      /* the register, or such an index, keeps its sign */
	int8_t shift;	      /* to the left, or if negative to the right */
	bool is_inverted;
};

static inline bool operand_is_plain_register(const struct operand *operand)
{
	return operand->kind == OPERAND_REGISTER && !operand->number && !operand->is_signed &&
	       !operand->shift && !operand->is_inverted;
}

/* What a memory operand's index adds to its address, given the register's value. */
static inline uint64_t operand_index_offset(const struct operand *operand, uint64_t index)
{
	if (operand->has_short_index)
		index = operand->is_signed ? (uint64_t)(int32_t)index : (uint32_t)index;
	return index * operand->scale;
}

/* Arithmetic sets `to` from `left` and `from`, and the rest sets it from `from` alone. */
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
	OPERATION_NEGATE, /* of `left` */
	OPERATION_INSERT, /* `from` replaces the 16 bits of `left` that start at its `shift` */
	/* Conditional selects: these depend on `condition`, with no branch. */
	OPERATION_MOVE_IF, /* else it moves `left` */
	OPERATION_SET_IF,
	OPERATION_ADD_CARRY,
	OPERATION_SUBTRACT_CARRY,
	OPERATION_ADD_IF, /* these two only set the flags, and else set them to `other_flags` */
	OPERATION_SUBTRACT_IF,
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
	FLAG_CARRY = 1 << 0, /* a subtraction sets it if it borrows */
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
	bool discards;	     /* it is done for the flags alone, and `to` is `left` */
	/* A branch whose condition is of its own operation. It leaves the flags as they are. */
	bool has_own_test;
	bool tests_bit; /* an OPERATION_OTHER that sets the carry to bit `from` of `left` */
	uint8_t other_flags;
	int16_t writeback; /* is added to the base of its memory operand afterwards */
	uint32_t clobbers; /* a bit for each register; for a call, those that carry results */
	uint64_t table;	   /* the address in its file of the array that it indexes, or 0 */
	struct operand to, left, from;	       /* `from` is also x86's indirect target */
	struct operand second_to, second_from; /* of a move of two values */
};

static inline bool operation_changes_flags(const struct operation *operation)
{
	return operation->flags_set || operation->clobbers_flags;
}

static inline bool operation_selects(const struct operation *operation)
{
	return operation->kind >= OPERATION_MOVE_IF;
}

static inline bool operation_compares(const struct operation *operation)
{
	return operation->discards && operation->flags_set;
}

/* Whether its two inputs are one register, as when that is tested for zero. */
static inline bool operation_has_same_inputs(const struct operation *operation)
{
	return operand_is_plain_register(&operation->left) &&
	       operand_is_plain_register(&operation->from) &&
	       operation->left.base == operation->from.base &&
	       operation->left.size == operation->from.size;
}

/* The plain kind of arithmetic that it does. */
static inline uint8_t operation_arithmetic(const struct operation *operation)
{
	switch (operation->kind) {
	case OPERATION_NEGATE:
	case OPERATION_SUBTRACT_CARRY:
	case OPERATION_SUBTRACT_IF:
		return OPERATION_SUBTRACT;
	case OPERATION_ADD_CARRY:
	case OPERATION_ADD_IF:
		return OPERATION_ADD;
	case OPERATION_INSERT:
		return OPERATION_OR;
	default:
		return operation->kind;
	}
}

/* The register that its `writeback` changes, or NO_REGISTER. */
static inline uint8_t operation_writeback_register(const struct operation *operation)
{
	if (!operation->writeback)
		return NO_REGISTER;
	return operation->to.kind == OPERAND_MEMORY ? operation->to.base : operation->from.base;
}

static inline bool operation_writes(const struct operation *operation, uint8_t number)
{
	return operation->clobbers >> number & 1 ||
	       operation_writeback_register(operation) == number ||
	       (operation->second_to.kind == OPERAND_REGISTER &&
		operation->second_to.base == number) ||
	       (!operation->discards && operation->kind != OPERATION_PUSH &&
		operation->to.kind == OPERAND_REGISTER && operation->to.base == number);
}

/* What a move puts in a register that it writes. OPERAND_UNKNOWN if that is its writeback. */
static inline const struct operand *operation_source(const struct operation *operation,
						     uint8_t number)
{
	static const struct operand unknown;

	if (operation->second_to.kind == OPERAND_REGISTER && operation->second_to.base == number)
		return &operation->second_from;
	return operation_writeback_register(operation) == number ? &unknown : &operation->from;
}

/* Registers go by the lifter's own numbers here, not by DWARF's. */
struct semantics {
	uint8_t register_count, argument_count;
	uint8_t result, stack, arguments[MAX_ARGUMENTS];
	uint8_t return_address_size; /* the bytes that a call pushes */
	uint8_t stub_nops;     /* ftrace's stub is so many in the file; 0 if the decoder knows it */
	uint32_t callee_saved; /* a bit for each register */
	uint8_t dwarf_registers[MAX_REGISTERS];
	/* Their positions in NT_PRSTATUS. NULL where stepping can keep a program from going on. */
	const uint8_t *ptrace_registers;
	/* The offsets of a system call's arguments in the struct pt_regs that its handler gets. */
	uint8_t saved_arguments[SYSCALL_ARGUMENTS];
	/* In a program that is stepped: a system call's number, and then its arguments. */
	uint8_t syscall_registers[1 + SYSCALL_ARGUMENTS];
	const char *handler_prefix; /* of the handlers that read those offsets */
	const char *return_address; /* how a probe at a function's entry fetches that */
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

/* One instruction of arm64 that does not transfer control. */
struct operation arm64_lift_plain(uint32_t word);

extern const struct semantics x86_semantics, arm64_semantics;
