/* Runs a frame's instructions along the path that it took. */
#pragma once

#include "why/explore.h"
#include "why/frame.h"

struct playback {
	int64_t wanted; /* for state_join() */
	/* Use only what the frame's own instructions and `summaries` say of values. */
	bool alone;
	GArray *summaries;
	/*
	 * If set, it sees the state before each gap, and each choice that this state leaves open.
	 */
	void (*at_fork)(void *context, uint32_t step, uint32_t way, const struct state *state);
	void *context;
};

/*
 * Takes `state` from the frame's entry to its return, or to its last call if it goes on. Unless
 * `alone`, it goes through the callees that are `followed`, and sets each frame's entry and exit.
 */
void playback_run(const struct playback *playback, struct frame *frame, struct state *state);
