/*
 * One call of one kernel function, and the path that it took.
 *
 * The function tracer records each call with its return address, and a probe records its
 * instruction. Between two such events, the function ran only instructions that produce no event.
 * If just one path does that, it is known without a probe. If several do, the path has a gap.
 */
#pragma once

#include "why/abstract_state.h"
#include "why/trace_event.h"

struct frame_step {
	uint32_t instruction;	   /* the one that ran, or the branch where a gap starts */
	uint32_t hit;		   /* the event of a probe on it, or MAP_NONE */
	uint32_t call;		   /* the event of the call that it made, or MAP_NONE */
	uint32_t after, before;	   /* the frame's events between which it ran */
	bool *gap;		   /* for each instruction, whether it may have run in the gap */
	uint32_t gap_end;	   /* the instruction that followed the gap */
	struct call_frame *callee; /* once frame_descend() has been called */
	bool settled, holds;	   /* an unprobed select whose condition was computed or assumed */
	bool followed;		   /* the interpreter enters the callee */
};

struct call_frame {
	const GArray *events;
	struct kernel_function *function;
	struct call_frame *caller;
	uint32_t caller_step;
	uint64_t return_address; /* 0 if it is not known */
	struct map_span span;	 /* the events that may be its own */
	GArray *steps;
	bool unfinished;       /* its last step, a call or a store, has yet to run */
	struct operand output; /* the result, or what that step passes on */
	bool *assumed;	       /* the instructions of gaps that frame_split() filled in */
	bool sparse;	       /* the function tracer did not see the calls that it made */
	bool broken;	       /* no path fits the events */
	bool recursive;	       /* some events may belong to a recursive call */
	struct abstract_state *entry, *exit; /* from the interpreter's latest pass */
};

enum frame_end {
	FRAME_RETURNS,	  /* it returns before `end`, and all events until then are its own */
	FRAME_UNFINISHED, /* its last step is the call or the hit just before `end` */
	FRAME_ENDS_EARLY, /* its path has to show where it returns */
};

/* Reconstructs the call that event `entry` records. NULL if its code cannot be read. */
struct call_frame *frame_open(struct kernel_code *code, const GArray *events, uint32_t entry,
			      uint32_t end, enum frame_end how);

/* The same for the call that made the one of event `call`, as far as that. NULL if it is not seen.
 */
struct call_frame *frame_open_caller(struct kernel_code *code, const GArray *events, uint32_t call,
				     uint8_t argument);

/* Copies a first frame with its callees. *inner, one of those frames, moves to its copy. */
struct call_frame *frame_copy(const struct call_frame *root, struct call_frame **inner);

/* Puts `steps` in the place of one. */
void frame_replace_step(struct call_frame *frame, uint32_t index, const GArray *steps);

/* The value of its `output` in the state at its end. */
struct abstract_value frame_output(const struct call_frame *frame,
				   const struct abstract_state *state);

/* Frees its callees too. */
void frame_free(struct call_frame *frame);

typedef struct call_frame CallFrame;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallFrame, frame_free)

static inline struct frame_step *frame_step(const struct call_frame *frame, uint32_t index)
{
	return &g_array_index(frame->steps, struct frame_step, index);
}

/* The instruction that ran after a step. */
uint32_t frame_next(const struct call_frame *frame, uint32_t step);

/* Whether the condition of a step's branch or select held. */
enum truth step_outcome(const struct call_frame *frame, uint32_t index);

/* The step that set the flags for a test, or MAP_NONE. */
uint32_t step_comparison(const struct call_frame *frame, uint32_t test);

/* Whether a test went the way that shows its first operand to equal a constant, and which. */
bool test_shows_equality(const struct call_frame *frame, uint32_t test, uint32_t comparison,
			 int64_t *constant);

/* Whether a step may write a register. */
bool step_writes(const struct call_frame *frame, uint32_t index, uint8_t number);

/* Takes the first instruction out of a gap, now that `next` is known to have followed it. */
void frame_narrow_gap(struct call_frame *frame, uint32_t index, uint32_t next);

/* The run-time address of the function that a step called, or 0. */
uint64_t frame_callee_address(const struct call_frame *frame, uint32_t index);

/* The frame of that call, which `frame` owns. NULL if its code cannot be read. */
struct call_frame *frame_descend(struct call_frame *frame, uint32_t index);

/* What the call at a step returned, if a probe right after it saw that. */
bool frame_call_result(const struct call_frame *frame, uint32_t step, uint64_t *result);

/* The entry of the call of `function` in which an event happened, or MAP_NONE. */
uint32_t events_find_entry(const GArray *events, const struct kernel_function *function,
			   uint32_t event);

/* The same for the function that made `call`. */
uint32_t events_find_caller(struct kernel_code *code, const GArray *events, uint32_t call);
