/*
 * What is known of the registers and the stack at one moment, and where each value came from.
 * Other memory is not followed.
 */
#pragma once

#include "why/isa.h"

#define MAX_ERRNO 4095
#define MAX_SLOTS 40

enum provenance_kind {
	FROM_NOWHERE,
	FROM_INSTRUCTION, /* a constant, or the result of arithmetic */
	FROM_MEMORY,	  /* from memory that is not followed */
	FROM_CALL_RESULT, /* by a call that was not looked into */
	FROM_CALL_STORE,  /* perhaps, by such a call, through a pointer to the stack */
	FROM_SEVERAL,	  /* from one of several places: the path is not known */
};

/* An instruction as it ran in one step of one frame. Copies of a value share its source. */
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
	struct provenance provenance;
};

struct stack_slot {
	int32_t offset;
	uint8_t size;
	struct abstract_value value;
};

struct abstract_state {
	const struct isa *isa;
	struct abstract_value registers[REGISTERS];
	uint8_t flags, flags_known;
	struct provenance tested; /* of the value that the flags describe */
	uint32_t comparison;	  /* the instruction that set them, or MAP_NONE */
	int32_t frame_top;	  /* the stack pointer on entry to the current function */
	uint32_t slot_count;
	struct stack_slot slots[MAX_SLOTS];
};

enum truth {
	TRUTH_NO,
	TRUTH_YES,
	TRUTH_UNKNOWN
};

void state_init(struct abstract_state *state, const struct isa *isa);

/* Makes a new state that of a system call's handler, which is given these. */
void state_begin_syscall(struct abstract_state *state, const uint64_t arguments[ARGUMENTS]);

enum truth condition_holds(uint8_t condition, uint8_t flags, uint8_t known);

/* Runs an operation that is no call. `holds` is its condition's truth, if it chooses. */
void state_run(struct abstract_state *state, const struct operation *operation, bool holds,
	       struct provenance here);

/* Runs a call without looking into it. */
void state_skip_call(struct abstract_state *state, const struct operation *call,
		     struct provenance here);

/* Runs a call by way of the callee's own instructions, which go between these two. */
void state_enter(struct abstract_state *state, bool tail_call);
void state_leave(struct abstract_state *state, const struct abstract_state *before,
		 const struct operation *call);

/*
 * Makes `state` stand for `other` too, and tells whether that changed it. Given the `wanted`
 * errno, a source says where a value came from if it is that errno: other numbers do not count.
 */
bool state_join(struct abstract_state *state, const struct abstract_state *other, int64_t wanted,
		struct provenance here);

/* NULL if nothing is known of the stack at this offset. */
const struct stack_slot *state_slot(const struct abstract_state *state, int32_t offset);

bool provenance_equal(const struct provenance *a, const struct provenance *b);

/* Whether its low `size` bytes are known to be those of `number`. */
bool value_is(const struct abstract_value *value, int64_t number, uint8_t size);
bool value_is_errno(const struct abstract_value *value);

int64_t sign_extend(uint64_t bits, uint8_t size);
