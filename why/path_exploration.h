/* Runs a routine along every path that what is known leaves open. */
#pragma once

#include "why/abstract_state.h"
#include "why/kernel_code.h"

/* One way on from an instruction: the next instruction or, if it chooses, its condition's truth. */
struct branch_edge {
	uint32_t instruction, successor;
};

/* What a call is known to return: one of its arguments, or else a number. */
struct call_summary {
	uint32_t instruction;
	uint8_t argument; /* a register, or NO_REGISTER */
	int64_t number;
};

struct exploration {
	const struct kernel_function *function;
	struct provenance here; /* the frame and step that new values are put down to */
	int64_t wanted;		/* for state_join() */
	GArray *summaries;	/* may be NULL, as may the next three */

	const bool *allowed; /* for each instruction, whether paths may run it */
	GArray *forced;	     /* of struct choice: no other way is taken from these */
	const struct branch_edge
		*avoided; /* the start is left by any other way, and never come back to */
	const struct branch_edge *marker;

	/* Is told of each state that gets to `end`, or leaves. `marked` paths took the marker. */
	uint32_t end;
	void (*arrive)(void *context, const struct abstract_state *state, uint32_t at, bool marked);
	void *context;
};

/* False if there were too many paths, and some were not followed. */
bool explore(const struct exploration *exploration, uint32_t start,
	     const struct abstract_state *state);

/* Runs the one instruction `index`, taking `way` from it. A call is not looked into. */
void explore_step(const struct exploration *exploration, struct abstract_state *state,
		  uint32_t index, uint32_t successor);

/* The ways on from an instruction that `state` leaves open. */
uint32_t explore_successors(const struct kernel_function *function,
			    const struct abstract_state *state, uint32_t index,
			    uint32_t successors[MAX_SUCCESSORS]);
