/* Interprets a call's instructions along the path that it took, to find each value's provenance. */
#pragma once

#include "why/call_frame.h"
#include "why/path_exploration.h"

struct interpreter {
	int64_t wanted; /* for state_join() */
	/* Use only what the frame's own instructions and `summaries` say of values. */
	bool local_only;
	GArray *summaries;
	/*
	 * If set, called before each gap, and each branch whose direction the state does not fix.
	 */
	void (*at_fork)(void *context, uint32_t step, uint32_t successor,
			const struct abstract_state *state);
	/* If set, called before each step of each frame, once its hit has been taken in. */
	void (*at_step)(void *context, const struct call_frame *frame, uint32_t step,
			const struct abstract_state *state);
	void *context;
	/* If set, it counts the branches that the path takes although the state rules them out. */
	unsigned int *conflicts;
};

/*
 * Takes `state` from the frame's entry to its return, or to its last call if it is unfinished.
 * Unless `local_only`, it enters the callees that are `followed`, and sets each frame's entry and
 * exit states.
 */
void interpreter_run(const struct interpreter *interpreter, struct call_frame *frame,
		     struct abstract_state *state);
