#include "preprocess/lines/late_events.h"

#include "preprocess/lines/costs.h"

/* Whether the node has had its turn by the time of a later one's event. */
static bool event_is_late(const struct automaton *automaton, const struct event *event,
			  uint32_t latest)
{
	const struct automaton_node *node = node_at(automaton, event->nodes.first);

	if (latest == MAP_NONE || event->kind == EVENT_MARKER || event->kind == EVENT_HANDOVER ||
	    node_range_holds(event->nodes, latest) ||
	    (event->kind == EVENT_BRANCH &&
	     (range_has_decision(automaton, event->nodes) || event->compared.first != MAP_NONE)) ||
	    (event->callee && node_find_call(automaton, node, event->callee, NULL)))
		return false;
	return automaton->flow.order[node_at(automaton, latest)->before] >
		       automaton->flow.order[node->last] &&
	       digraph_dominates(&automaton->flow, node->last, node_at(automaton, latest)->before);
}

/* The inlined function that the event is in, if its statement calls that one without naming it. */
static const char *hidden_helper_name(const struct automaton *automaton, const struct event *event)
{
	if (!event->in_helper || event->nodes.first == MAP_NONE || event->observation == MAP_NONE)
		return NULL;

	const char *name = dwarf_diename(&event_helper(automaton, event)->die);

	return name && !node_find_call(automaton, node_at(automaton, event->nodes.first), name,
				       NULL)
		       ? name
		       : NULL;
}

static bool events_share_helper(const struct automaton *automaton, const struct event *a,
				const struct event *b)
{
	return b->nodes.first != MAP_NONE &&
	       node_at(automaton, a->nodes.first)->syntax ==
		       node_at(automaton, b->nodes.first)->syntax &&
	       !g_strcmp0(hidden_helper_name(automaton, a), hidden_helper_name(automaton, b));
}

/* A variable's cleanup runs on every way out of its scope, and tells none of them from another. */
static void cleanup_discount(struct events *events, const struct event *late)
{
	const struct event cleanup = *late;

	array_each (struct event, event, events->list) {
		if (!events_share_helper(events->automaton, &cleanup, event))
			continue;
		event->is_idle = event->kind != EVENT_BRANCH;
		event->nodes.first = event->compared.first = MAP_NONE;
		event->ignore_cost = 0;
		event->stray_cost = COST_IMPOSSIBLE;
	}
}

void late_events_discount(struct events *events)
{
	const struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	g_autofree uint32_t *latest_in = g_new(uint32_t, code->block_count);

	array_each (uint32_t, block, events->blocks) {
		uint32_t above = code->flow.dominator[*block];
		uint32_t latest = above < code->block_count && events->covers[above]
					  ? latest_in[above]
					  : MAP_NONE;

		span_each (i, events->of_block[*block]) {
			struct event *event = event_at(events, i);

			if (event->is_idle || event->nodes.first == MAP_NONE)
				continue;
			if (!event_is_late(automaton, event, latest)) {
				if (event->kind != EVENT_CODE && event->kind != EVENT_HANDOVER)
					latest = event->nodes.first;
			} else if (event->kind == EVENT_CODE) {
				event->is_idle = true;
			} else if (node_graph(automaton, node_at(automaton, event->nodes.first))
						   ->language == LANGUAGE_C &&
				   hidden_helper_name(automaton, event)) {
				cleanup_discount(events, event);
			} else {
				event->ignore_cost = COST_IGNORE_LATE;
				event->stray_cost = COST_NEARBY;
			}
		}
		latest_in[*block] = latest;
	}
}
