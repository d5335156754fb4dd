#include "preprocess/lines/leftover_markers.h"

static void marker_discount(struct event *marker, struct automaton_node *node)
{
	marker->is_idle = marker->picks = true;
	node->evidence &= ~HAS_MARKER;
}

void dropped_test_markers_discount(struct events *events, uint32_t block, const struct event *call)
{
	struct automaton *automaton = events->automaton;
	const struct automaton_node *test = node_at(automaton, call->nodes.first);

	span_each (i, events->of_block[block]) {
		struct event *marker = event_at(events, i);

		if (marker->kind != EVENT_MARKER || marker->is_idle ||
		    marker->nodes.first == MAP_NONE || !test->key_call)
			continue;

		struct automaton_node *node = node_at(automaton, marker->nodes.first);

		if (node->instance == test->instance && node > test &&
		    !(node->evidence & HAS_CALL) &&
		    !automaton_post_dominates(automaton, node->before, test->last))
			marker_discount(marker, node);
	}
}

static bool node_is_guarded_by(const struct automaton *automaton, const struct automaton_node *node,
			       const struct automaton_node *test)
{
	while (node > test && node->instance == test->instance && node->syntax->guard != MAP_NONE &&
	       node_in(automaton, node, node->syntax->guard) < node)
		node = node_in(automaton, node, node->syntax->guard);
	return node == test;
}

/* Whether the event of a statement in an arm could not be there if the arm's test were false. */
static bool event_needs_guard(const struct automaton *automaton, const struct event *event)
{
	const struct automaton_node *node = node_at(automaton, event->nodes.first);

	if (event->kind == EVENT_MARKER)
		return node->first_child != MAP_NONE || node->syntax->kind == SYNTAX_RETURN ||
		       node->syntax->kind == SYNTAX_JUMP;
	return event->kind != EVENT_CODE ||
	       observed_instruction(automaton->code,
				    observation_at(automaton->code, event->observation))
		       ->stores;
}

/* Whether the test has no branch and just this marker, and all of its arms can be speculated. */
static bool test_was_flattened(const struct events *events, const struct event *marker)
{
	const struct automaton *automaton = events->automaton;
	const struct automaton_node *test = node_at(automaton, marker->nodes.first);

	if (range_has_branch(automaton, marker->nodes) ||
	    node_is_constant(automaton, node_at(automaton, marker->nodes.last)))
		return false;
	array_each (struct event, event, events->list) {
		if (event == marker || event->nodes.first == MAP_NONE ||
		    event->observation == MAP_NONE)
			continue;
		if (event->kind == EVENT_MARKER && event->nodes.first == marker->nodes.first)
			return false;
		if (node_is_guarded_by(automaton, node_at(automaton, event->nodes.first), test) &&
		    event_needs_guard(automaton, event))
			return false;
	}
	return true;
}

void flattened_arms_discount(struct events *events, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	const struct event *test = NULL;

	span_each (i, events->of_block[block]) {
		struct event *marker = event_at(events, i);

		if (marker->kind != EVENT_MARKER || marker->is_idle ||
		    marker->nodes.first == MAP_NONE)
			continue;

		struct automaton_node *node = node_at(automaton, marker->nodes.first);

		if (test &&
		    node_is_guarded_by(automaton, node, node_at(automaton, test->nodes.first)) &&
		    test_was_flattened(events, test))
			marker_discount(marker, node);
		else
			test = node->syntax->kind == SYNTAX_TEST ? marker : NULL;
	}
}
