#include "preprocess/lines/loop_bodies.h"

/* The most blocks of a short loop. */
#define MAX_BLOCKS 8

/* The loop's own test that the block's branch is in, or MAP_NONE. */
static uint32_t block_loop_test(const struct events *events, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	const struct event *branch = block_branch(events, block);

	if (!branch || branch->in_helper || branch->nodes.first == MAP_NONE ||
	    !(node_at(automaton, branch->nodes.last)->facts->traits & NODE_TESTS_LOOP))
		return MAP_NONE;
	return node_test(automaton, branch->nodes.last);
}

/* The test that every branch between the edge's target and its source is in, or MAP_NONE. */
static uint32_t machine_loop_test(const struct events *events, uint32_t edge)
{
	const struct observed_code *code = events->automaton->code;
	uint32_t block = edge_source(code, edge), test = MAP_NONE;

	for (int i = 0; i < MAX_BLOCKS && block < code->block_count; i++) {
		uint32_t own = observed_block(code, block)->edges.count > 1
				       ? block_loop_test(events, block)
				       : test;

		if ((test != MAP_NONE && own != test) ||
		    (own == MAP_NONE && observed_block(code, block)->edges.count > 1))
			break;
		test = own;
		if (block == edge_target(code, edge))
			return test;
		if (block_is_join(code, block))
			break;
		block = code->flow.neighbours[code->flow.previous[block].first];
	}
	return MAP_NONE;
}

/* Whether the test may have a loop of its own, in a function or a macro. */
static bool test_may_loop(const struct automaton *automaton, uint32_t test)
{
	const struct automaton_node *node = node_at(automaton, test);
	uint32_t last =
		instance_at(automaton, node->instance)->first_node + node->facts->last_inner;

	for (uint32_t i = test; i <= last; i++)
		if (!node_at(automaton, i)->hides_nothing && node_at(automaton, i)->has_unseen_call)
			return true;
	return node->syntax->kind != SYNTAX_TEST;
}

static void body_pass(const struct events *events, GArray *visits, uint32_t edge, uint32_t test)
{
	struct automaton *automaton = events->automaton;
	const struct automaton_node *heading = node_at(automaton, test);
	uint32_t first = instance_at(automaton, heading->instance)->first_node;
	const struct digraph *flow = &automaton->flow;
	uint32_t latch = MAP_NONE;

	span_each (i, flow->previous[heading->before])
		if (digraph_dominates(flow, heading->before, flow->neighbours[i]))
			latch = latch == MAP_NONE ? flow->neighbours[i] : heading->before;
	if (latch == MAP_NONE)
		return;

	guint at = visits->len;

	for (uint32_t state = latch; state != heading->before; state = flow->dominator[state]) {
		struct automaton_state *passed = state_at(automaton, state);

		if (passed->role != STATE_BEGUN || passed->is_sure ||
		    !state_is_reported(automaton, state) ||
		    node_at(automaton, passed->node)->instance != heading->instance)
			continue;
		passed->is_sure = true;
		node_at(automaton, first + heading->syntax->loop)->evidence |= LOOP_IS_INEXACT;
		g_array_insert_vals(
			visits, at,
			&(struct state_visit){ .state = state,
					       .event = MAP_NONE,
					       .block = edge_target(automaton->code, edge),
					       .edge = edge,
					       .via = MAP_NONE },
			1);
	}
}

void loop_bodies_pass(const struct events *events, GArray *visits)
{
	const struct observed_code *code = events->automaton->code;

	array_each (uint32_t, block, events->blocks)
		span_each (edge, observed_block(code, *block)->edges) {
			uint32_t test = edge_closes_loop(code, edge)
						? machine_loop_test(events, edge)
						: MAP_NONE;

			if (test != MAP_NONE && !test_may_loop(events->automaton, test))
				body_pass(events, visits, edge, test);
		}
}
