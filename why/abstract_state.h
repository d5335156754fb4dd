/*
 * The abstract state of the interpreter: what is known of each register and stack slot at one point
 * of a path, and the provenance of each value. Memory outside the stack is not modelled.
 */
#pragma once

#include "arch/arithmetic.h"
#include "why/recording.h"
#include "why/syscall_names.h"

#define MAX_SLOTS 40

enum provenance_kind {
	FROM_NOWHERE,
	FROM_INSTRUCTION, /* a constant, or the result of arithmetic */
	FROM_MEMORY,	  /* loaded from outside the stack */
	FROM_CALL_RESULT, /* returned by a call that was not interpreted */
	FROM_CALL_STORE,  /* such a call may have stored it through a stack pointer */
	FROM_ARGUMENT,	  /* the first frame received it; `step` is the register */
	FROM_SEVERAL,	  /* paths with different provenance were joined */
};

/* The executed instruction that produced a value. Copies of the value keep its provenance. */
struct provenance {
	struct call_frame *frame;
	uint32_t step, instruction;
	uint8_t kind;
};

enum abstract_value_kind {
	ABSTRACT_UNKNOWN,
	ABSTRACT_NUMBER,
	ABSTRACT_STACK, /* `bits` is the distance from the first frame's stack pointer */
};

struct abstract_value {
	uint64_t bits;
	uint8_t kind;
	uint8_t size; /* how many bytes of a number are known */
	/* Of an unknown value: */
	bool excluded;	   /* the branches taken show that it is not the state's `sought` */
	uint32_t identity; /* shared by its copies; 0 if it has none */
	struct provenance provenance;
};

struct stack_slot {
	int32_t offset;
	uint8_t size;
	struct abstract_value value;
};

/* The latest comparison, if it was of an unknown value with a constant. */
struct comparison_subject {
	uint32_t identity; /* of that value; 0 if the comparison was of another form */
	uint8_t flags;	   /* those that it would have set, had the value been `sought` */
};

struct abstract_state {
	const struct semantics *semantics;
	struct abstract_value registers[MAX_REGISTERS];
	uint8_t flags, flags_known;
	struct provenance tested; /* of the value that the flags describe */
	uint32_t comparison;	  /* the instruction that set them, or MAP_NONE */
	int32_t frame_top;	  /* the stack pointer on entry to the current function */
	int32_t escaped; /* the lowest stack offset that other code may have a pointer to */
	/* Words that a probe has read, or NULL; and the address that stack offsets count from. */
	const struct recorded_sample *memory;
	uint64_t stack_origin;
	bool sees_stores; /* every store is recorded, so an escaped slot is read as memory is */
	int64_t sought;	  /* the value that is being followed, if `sought_size` is not 0 */
	uint8_t sought_size;
	struct comparison_subject subject;
	uint32_t identities;
	uint32_t slot_count;
	struct stack_slot slots[MAX_SLOTS];
};

void state_init(struct abstract_state *state, const struct semantics *semantics);

/* Turns a new state into the entry state of a system call handler with these arguments. */
void state_begin_syscall(struct abstract_state *state, const uint64_t arguments[SYSCALL_ARGUMENTS]);

/* The same for any other function, whose arguments are not known. */
void state_begin_call(struct abstract_state *state, struct call_frame *frame);

/* Notes which way a branch or a conditional select went. */
void state_assume(struct abstract_state *state, const struct operation *choice, bool holds);

/* Whether the condition of a branch or a conditional select holds. */
enum truth state_condition(const struct abstract_state *state, const struct operation *choice);

/* The value of an operand, and the address of one in memory. */
struct abstract_value state_read(const struct abstract_state *state, const struct operand *operand,
				 struct provenance here);
struct abstract_value state_address(const struct abstract_state *state,
				    const struct operand *operand, struct provenance here);

/* Applies an operation other than a call. For a conditional select, `holds` is its condition. */
void state_run(struct abstract_state *state, const struct operation *operation, bool holds,
	       struct provenance here);

/* Applies the effects of a call whose instructions are not interpreted. */
void state_skip_call(struct abstract_state *state, const struct operation *call,
		     struct provenance here);

/* Call these before and after interpreting the instructions of a callee. */
void state_enter(struct abstract_state *state, bool tail_call);
void state_leave(struct abstract_state *state, const struct abstract_state *before,
		 const struct operation *call);

/*
 * Joins `other` into `state`, and returns whether `state` changed. If `wanted` is an errno, only
 * values that may equal it contribute to the joined provenance.
 */
bool state_join(struct abstract_state *state, const struct abstract_state *other, int64_t wanted,
		struct provenance here);

/* NULL if nothing is known of the stack at this offset. */
const struct stack_slot *state_slot(const struct abstract_state *state, int32_t offset);

bool provenance_equal(const struct provenance *a, const struct provenance *b);

/* Whether its low `size` bytes are known to be those of `number`. */
bool value_is(const struct abstract_value *value, int64_t number, uint8_t size);

/* Whether it is known not to be the state's `sought`. */
bool value_is_excluded(const struct abstract_state *state, const struct abstract_value *value);
bool value_is_errno(const struct abstract_value *value);
