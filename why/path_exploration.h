/* Abstract interpretation of one function along every path that the known values allow. */
#pragma once

#include "why/abstract_state.h"
#include "why/kernel_code.h"

/* An edge out of an instruction. For a conditional select, `successor` is an enum truth. */
struct branch_edge {
	uint32_t instruction, successor;
};

/* What a call is known to return: one of its arguments, a variable on the stack, or a number. */
struct call_summary {
	uint32_t step, instruction;
	uint8_t argument;	       /* a register, or NO_REGISTER */
	const struct stack_slot *slot; /* or NULL */
	int64_t number;
};

struct exploration {
	const struct kernel_function *function;
	struct provenance here; /* the provenance of new values */
	int64_t wanted;		/* for state_join() */
	GArray *summaries;	/* may be NULL, as may the next three */

	const bool *allowed;		   /* for each instruction, whether paths may run it */
	GArray *forced;			   /* of struct branch_edge: the only edges out of these */
	const struct branch_edge *avoided; /* an edge out of the start, which is not revisited */
	const struct branch_edge *marker;

	/* Called for each state that reaches `end` or returns. `marked` paths took the marker. */
	uint32_t end;
	void (*arrive)(void *context, const struct abstract_state *state, uint32_t at, bool marked);
	void *context;
};

/* False if there were too many paths, and some were not followed. */
bool explore(const struct exploration *exploration, uint32_t start,
	     const struct abstract_state *state);

/* Interprets instruction `index`, leaving by `successor`. It does not enter a call. */
void explore_step(const struct exploration *exploration, struct abstract_state *state,
		  uint32_t index, uint32_t successor);

/* The successors of an instruction that are feasible in `state`. */
uint32_t explore_successors(const struct kernel_function *function,
			    const struct abstract_state *state, uint32_t index,
			    uint32_t successors[MAX_SUCCESSORS]);

/* Whether a loop can make a call again after it has returned `result`. */
bool call_is_repeated_after(const struct kernel_function *function, uint32_t call, int64_t result);
