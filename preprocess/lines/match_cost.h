/* What it costs for a state of the automaton to account for an event. */
#pragma once

#include "preprocess/lines/automaton_input.h"

struct state_cost {
	uint32_t state;
	uint32_t cost;
};

/* For each state, the least cost of accounting for the code from some point on. */
struct cost_to_go {
	const struct state_cost *listed; /* in order of state */
	uint32_t count;
	uint32_t rest;		 /* of each state that is not listed */
	const uint8_t *by_state; /* NULL, or the same as a table, with UINT8_MAX for the rest */
};

uint32_t cost_to_go_search(const struct cost_to_go *cost_to_go, uint32_t state);

static inline uint32_t cost_to_go_of(const struct cost_to_go *cost_to_go, uint32_t state)
{
	return cost_to_go->by_state ? MIN(cost_to_go->by_state[state], cost_to_go->rest)
				    : cost_to_go_search(cost_to_go, state);
}

/* False only if no state of a node that the event does not name can account for it. It is quick. */
bool event_may_match_other(const struct automaton *automaton, const struct event *event,
			   const struct automaton_node *node);

/* For any event but a branch. Sets `*next`, unless it gives COST_IMPOSSIBLE. */
uint32_t event_match(const struct automaton *automaton, const struct event *event, uint32_t state,
		     uint32_t *next);

/*
 * The same for a branch, including the cost of what follows it. `ahead` has the cost-to-go of each
 * of its `count` edges. If `ways` is not NULL, the struct way of each likely reading is appended.
 */
uint32_t branch_match(const struct automaton *automaton, const struct event *event, uint32_t state,
		      const struct cost_to_go *ahead, uint32_t count, GArray *ways);

/* The cost of what follows a branch if the state stays as it is: that of its worst edge. */
uint32_t branch_stay_cost(const struct cost_to_go *ahead, uint32_t count, uint32_t state);
