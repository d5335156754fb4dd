/* Runs a routine along every path that what is known leaves open. */
#pragma once

#include "why/code.h"
#include "why/state.h"

/* One way on from an instruction: the next instruction or, if it chooses, its condition's truth. */
struct choice {
	uint32_t instruction, way;
};

/* What a call is known to return: one of its arguments, or else a number. */
struct summary {
	uint32_t instruction;
	uint8_t argument; /* a register, or NO_REGISTER */
	int64_t number;
};

struct exploration {
	const struct routine *routine;
	struct source here; /* the frame and step that new values are put down to */
	int64_t wanted;	    /* for state_join() */
	GArray *summaries;  /* may be NULL, as may the next three */

	const bool *allowed; /* for each instruction, whether paths may run it */
	GArray *forced;	     /* of struct choice: no other way is taken from these */
	const struct choice
		*avoided; /* the start is left by any other way, and never come back to */
	const struct choice *marker;

	/* Is told of each state that gets to `end`, or leaves. `marked` paths took the marker. */
	uint32_t end;
	void (*arrive)(void *context, const struct state *state, uint32_t at, bool marked);
	void *context;
};

/* False if there were too many paths, and some were not followed. */
bool explore(const struct exploration *exploration, uint32_t start, const struct state *state);

/* Runs the one instruction `index`, taking `way` from it. A call is not looked into. */
void explore_step(const struct exploration *exploration, struct state *state, uint32_t index,
		  uint32_t way);

/* The ways on from an instruction that `state` leaves open. */
uint32_t explore_ways(const struct routine *routine, const struct state *state, uint32_t index,
		      uint32_t ways[MAX_WAYS]);
