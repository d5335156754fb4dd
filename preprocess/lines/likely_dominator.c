#include "preprocess/lines/likely_dominator.h"

#include "preprocess/lines/alignment.h"
#include "preprocess/lines/costs.h"

/* Open at once. More arise only among the arms of a switch, which seldom meet soon. */
#define MAX_WAYS 8

/* The states that the ways have got to, each with the least cost of getting there. */
struct frontier {
	struct state_cost ways[MAX_WAYS];
	uint32_t count;
};

static bool frontier_add(struct frontier *frontier, struct state_cost way)
{
	for (uint32_t i = 0; i < frontier->count; i++)
		if (frontier->ways[i].state == way.state) {
			frontier->ways[i].cost = MIN(frontier->ways[i].cost, way.cost);
			return true;
		}
	if (frontier->count == MAX_WAYS)
		return false;
	frontier->ways[frontier->count++] = way;
	return true;
}

/* Takes the first in reverse postorder, so that no other way can still lead to it. */
static struct state_cost frontier_take(struct frontier *frontier, const uint32_t *order)
{
	struct state_cost *first = frontier->ways;

	for (uint32_t i = 1; i < frontier->count; i++)
		if (order[frontier->ways[i].state] < order[first->state])
			first = &frontier->ways[i];

	struct state_cost taken = *first;

	*first = frontier->ways[--frontier->count];
	return taken;
}

/* Adds the likely successors. False if the way may stay where it is, or go round a loop. */
static bool frontier_extend(struct frontier *frontier, const struct automaton *automaton,
			    const struct cost_to_go *ahead, struct state_cost from, uint32_t limit)
{
	uint32_t least = UINT32_MAX;

	span_each (i, automaton->flow.next[from.state]) {
		uint32_t next = automaton->flow.neighbours[i];
		struct state_cost way = { .state = next,
					  .cost = from.cost + state_at(automaton, next)->cost };
		uint32_t total = way.cost + cost_to_go_of(ahead, next);

		least = MIN(least, total);
		if (total <= limit &&
		    (arc_goes_back(automaton, from.state, next) || !frontier_add(frontier, way)))
			return false;
	}
	return least <= from.cost + cost_to_go_of(ahead, from.state);
}

uint32_t likely_dominator_find(const struct automaton *automaton, const struct cost_to_go *ahead,
			       uint32_t state, uint32_t margin)
{
	struct frontier frontier = { .ways = { { .state = state } }, .count = 1 };
	uint32_t limit = cost_to_go_of(ahead, state) + margin, found = MAP_NONE;

	while (frontier.count && limit < COST_DISAGREE) {
		struct state_cost way = frontier_take(&frontier, automaton->flow.order);
		const struct automaton_state *at = state_at(automaton, way.state);

		if (way.state != state && at->role == STATE_BEGUN) {
			const struct automaton_node *node = node_at(automaton, at->node);

			if (node->syntax->kind == SYNTAX_CLOSING_BRACE && !node->instance)
				break;
			if (!frontier.count && state_is_reported(automaton, way.state))
				found = way.state;
		}
		if (!frontier_extend(&frontier, automaton, ahead, way, limit))
			break;
	}
	return found;
}
