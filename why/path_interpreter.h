/* Runs a frame's instructions along the path that it took. */
#pragma once

#include "why/call_frame.h"
#include "why/path_exploration.h"

struct interpreter {
	int64_t wanted; /* for state_join() */
	/* Use only what the frame's own instructions and `summaries` say of values. */
	bool local_only;
	GArray *summaries;
	/*
	 * If set, it sees the state before each gap, and each choice that this state leaves open.
	 */
	void (*at_fork)(void *context, uint32_t step, uint32_t successor,
			const struct abstract_state *state);
	void *context;
};

/*
 * Takes `state` from the frame's entry to its return, or to its last call if it goes on. Unless
 * `alone`, it goes through the callees that are `followed`, and sets each frame's entry and exit.
 */
void interpreter_run(const struct interpreter *interpreter, struct call_frame *frame,
		     struct abstract_state *state);
