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
	void *context;
};

/*
 * Takes `state` from the frame's entry to its return, or to its last call if it is unfinished.
 * Unless `local_only`, it enters the callees that are `followed`, and sets each frame's entry and
 * exit states.
 */
void interpreter_run(const struct interpreter *interpreter, struct call_frame *frame,
		     struct abstract_state *state);
