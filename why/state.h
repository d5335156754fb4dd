/*
 * What is known of the registers and the stack at one moment, and where each value came from.
 * Other memory is not followed.
 */
#pragma once

#include "why/isa.h"

#define MAX_ERRNO 4095
#define MAX_SLOTS 40

enum source_kind {
	SOURCE_NONE,
	SOURCE_MADE,	 /* a constant, or the result of arithmetic */
	SOURCE_LOADED,	 /* from memory that is not followed */
	SOURCE_RETURNED, /* by a call that was not looked into */
	SOURCE_WRITTEN,	 /* perhaps, by such a call, through a pointer to the stack */
	SOURCE_MIXED,	 /* from one of several places: the path is not known */
};

/* An instruction as it ran in one step of one frame. Copies of a value share its source. */
struct source {
	struct frame *frame;
	uint32_t step, instruction;
	uint8_t kind;
};

enum datum_kind {
	DATUM_UNKNOWN,
	DATUM_NUMBER,
	DATUM_STACK, /* `bits` is the distance from the first frame's stack pointer */
};

struct datum {
	uint64_t bits;
	uint8_t kind;
	uint8_t size; /* how many bytes of a number are known */
	struct source source;
};

struct slot {
	int32_t offset;
	uint8_t size;
	struct datum datum;
};

struct state {
	const struct isa *isa;
	struct datum registers[REGISTERS];
	uint8_t flags, flags_known;
	struct source tested; /* of the value that the flags describe */
	uint32_t comparison;  /* the instruction that set them, or MAP_NONE */
	int32_t frame_top;    /* the stack pointer on entry to the current function */
	uint32_t slot_count;
	struct slot slots[MAX_SLOTS];
};

enum truth {
	TRUTH_NO,
	TRUTH_YES,
	TRUTH_UNKNOWN
};

void state_init(struct state *state, const struct isa *isa);

/* Makes a new state that of a system call's handler, which is given these. */
void state_begin_syscall(struct state *state, const uint64_t arguments[ARGUMENTS]);

enum truth condition_holds(uint8_t condition, uint8_t flags, uint8_t known);

/* Runs an operation that is no call. `holds` is its condition's truth, if it chooses. */
void state_run(struct state *state, const struct operation *operation, bool holds,
	       struct source here);

/* Runs a call without looking into it. */
void state_skip_call(struct state *state, const struct operation *call, struct source here);

/* Runs a call by way of the callee's own instructions, which go between these two. */
void state_enter(struct state *state, bool tail_call);
void state_leave(struct state *state, const struct state *before, const struct operation *call);

/*
 * Makes `state` stand for `other` too, and tells whether that changed it. Given the `wanted`
 * errno, a source says where a value came from if it is that errno: other numbers do not count.
 */
bool state_join(struct state *state, const struct state *other, int64_t wanted, struct source here);

/* NULL if nothing is known of the stack at this offset. */
const struct slot *state_slot(const struct state *state, int32_t offset);

bool source_equal(const struct source *a, const struct source *b);

/* Whether its low `size` bytes are known to be those of `number`. */
bool datum_is(const struct datum *datum, int64_t number, uint8_t size);
bool datum_is_errno(const struct datum *datum);

int64_t sign_extend(uint64_t bits, uint8_t size);
