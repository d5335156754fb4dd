#include "preprocess/lines/code_motion.h"

#include "preprocess/lines/costs.h"
#include "preprocess/lines/late_events.h"
#include "preprocess/lines/leftover_markers.h"

/* Whether the event is the code of a test, and the branch that ends its run of blocks is that
 * test's. */
static bool event_leads_to(const struct automaton *automaton, const struct event *event,
			   const struct event *branch)
{
	return branch && range_has_decision(automaton, event->nodes) &&
	       (node_range_holds(branch->nodes, event->nodes.first) ||
		node_range_holds(branch->compared, event->nodes.first));
}

/* Whether an instruction of the event's row sets the flags, as a comparison does. */
static bool event_compares(const struct observed_code *code, const struct event *event)
{
	const struct disassembly *disassembly = code->graph->disassembly;
	const struct observation *row = observation_at(code, event->observation);
	struct map_span rows = code->observed[event->block];
	uint64_t end =
		event->observation + 1 < rows.first + rows.count ? row[1].address : UINT64_MAX;

	if (!observed_code_lifted(code))
		return true;
	for (uint32_t at = disassembly_find(disassembly, row->address);
	     at <= block_last_instruction(code, event->block) &&
	     disassembly_at(disassembly, at)->address < end;
	     at++)
		if (operation_changes_flags(&observed_code_lifted(code)->operations[at]))
			return true;
	return false;
}

/*
 * Whether the code of a test, with no branch after it here, may decide it. Jump threading leaves
 * the test's line on a jump, and so may a move on the way out of one of its branches.
 */
static bool event_may_decide(const struct automaton *automaton, const struct event *event)
{
	if (range_has_branch(automaton, event->nodes))
		return event_compares(automaton->code, event);
	return observed_instruction(automaton->code,
				    observation_at(automaton->code, event->observation))
		       ->kind != INSTRUCTION_JUMP;
}

/* Notes whether the event picks, and gives the order of the test that it picks for, or UINT32_MAX.
 */
static uint32_t pick_note(const struct automaton *automaton, struct event *event,
			  const struct event *branch)
{
	/* GCC keeps the marker of a test whose arms it has made unconditional. */
	if (event->kind == EVENT_MARKER && !event->is_idle && !event->is_outside &&
	    node_kind(automaton, event->nodes.first) == SYNTAX_TEST &&
	    !range_has_branch(automaton, event->nodes))
		return event_order(automaton, event);
	if (event->kind != EVENT_CODE || event->nodes.first == MAP_NONE) {
		event->picks |= event->is_select;
		return event->is_select ? 0 : UINT32_MAX;
	}

	const struct automaton_node *node = node_at(automaton, event->nodes.first);
	bool decides = range_has_decision(automaton, event->nodes);

	if (event_leads_to(automaton, event, branch) ||
	    !(event->is_select || (decides && !event->is_idle)))
		return UINT32_MAX;
	event->picks = event->is_select || event_may_decide(automaton, event);
	if (!decides && node->syntax->guard != MAP_NONE)
		node = node_at(automaton, instance_at(automaton, node->instance)->first_node +
						  node->syntax->guard);
	/* With no guard and no choice in its own text, it is skipped by a jump before it. */
	else if (!decides && !node->syntax->calls.count &&
		 !(node->syntax->flags & SYNTAX_MAY_HIDE_FLOW) &&
		 node->syntax->kind == SYNTAX_STATEMENT)
		return automaton->flow.order[node->before] - 1;
	return automaton->flow.order[node->before];
}

/* The call of a test that has just returned to the block, or NULL. */
static const struct event *test_call_before(const struct events *events, uint32_t block)
{
	const struct event *call = block_call_before(events, block);

	return call && range_has_decision(events->automaton, call->nodes) ? call : NULL;
}

/* An instruction that writes memory off the stack is never speculated. */
static void stores_note(const struct observed_code *code, struct event *event, bool in_loop)
{
	const struct observation *first = observation_at(code, event->observation);
	struct map_span rows = code->observed[event->block];

	event->stores = observed_instruction(code, first)->stores;
	if (event->stores)
		event->ignore_cost = COST_IGNORE_STORE;
	for (uint32_t i = event->observation; i < rows.first + rows.count && !event->has_store;
	     i++) {
		const struct observation *row = observation_at(code, i);

		event->has_store = row->kind == OBSERVED_CODE &&
				   row->place.line == first->place.line &&
				   row->place.scope == first->place.scope &&
				   (observed_instruction(code, row)->stores ||
				    (in_loop && observed_instruction(code, row)->vector));
	}
}

/* Notes a marker at a label whose own instruction, which this event is, has the same address. */
static void leading_marker_note(const struct events *events, struct event *event)
{
	const struct observed_code *code = events->automaton->code;

	if (event > event_at(events, events->of_block[event->block].first) && event[-1].at_label &&
	    event[-1].nodes.first == event->nodes.first &&
	    observation_at(code, event->observation)->address ==
		    observed_block(code, event->block)->address)
		event[-1].leads_code = true;
}

/* Whether the branch is that of a test which decides whether the node runs, other than a loop's. */
static bool node_is_below_branch(const struct automaton *automaton,
				 const struct automaton_node *node, const struct event *branch)
{
	if (!branch || branch->nodes.first == MAP_NONE || node->syntax->guard == MAP_NONE)
		return false;

	uint32_t guard = instance_at(automaton, node->instance)->first_node + node->syntax->guard;

	return guard == node_test(automaton, branch->nodes.first) &&
	       node_kind(automaton, guard) == SYNTAX_TEST &&
	       !(node_at(automaton, branch->nodes.last)->facts->traits & NODE_TESTS_LOOP) &&
	       node > node_at(automaton, branch->nodes.last);
}

/*
 * Where a test has code and no branch, or a value is picked by the flags, the instructions of later
 * statements may run whatever the test gives. `first` starts a run of blocks that only cuts divide.
 */
static void speculation_drop(struct events *events, uint32_t first)
{
	struct automaton *automaton = events->automaton;
	const struct event *call = test_call_before(events, first);
	uint32_t last = first, limit = UINT32_MAX;

	while (block_continuation(automaton->code, last) != MAP_NONE)
		last = block_continuation(automaton->code, last);

	const struct event *branch = block_branch(events, last);

	if (call && (!range_has_branch(automaton, call->nodes) ||
		     (!branch && node_at(automaton, call->nodes.first)->key_call))) {
		limit = event_order(automaton, call);
		dropped_test_markers_discount(events, first, call);
	}
	for (uint32_t block = first; block != MAP_NONE;
	     block = block_continuation(automaton->code, block))
		span_each (i, events->of_block[block]) {
			uint32_t order = pick_note(automaton, event_at(events, i), branch);

			limit = MIN(limit, order);
		}
	for (uint32_t block = first; block != MAP_NONE;
	     block = block_continuation(automaton->code, block))
		span_each (i, events->of_block[block]) {
			struct event *event = event_at(events, i);

			if (event->kind != EVENT_CODE || event->nodes.first == MAP_NONE)
				continue;

			struct automaton_node *node = node_at(automaton, event->nodes.first);
			bool branches = event_leads_to(automaton, event, branch);
			bool is_later = event_order(automaton, event) > limit;

			if (!event->is_idle && !branches &&
			    (is_later || node_is_below_branch(automaton, node, branch)))
				node->evidence |= HAS_SPECULATED;
			if (!event->is_idle)
				stores_note(automaton->code, event, node->syntax->loop != MAP_NONE);
			if (!event->is_idle && !branches && !is_later)
				leading_marker_note(events, event);
			event->is_idle |= branches || is_later || node->evidence & HAS_MARKER;
			/* The test that it picks for is still open. */
			if (event->is_select && !branches &&
			    node_kind(automaton, event->nodes.first) == SYNTAX_SWITCH) {
				event->is_idle = false;
				event->ignore_cost = COST_IGNORE_MARKER;
			}
		}
}

/*
 * LLVM hoists what both arms begin with above their test's branch, and leaves it no line. Such a
 * call is in neither arm.
 */
static void hoisted_calls_discount(struct events *events, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	const struct event *branch = block_branch(events, block);

	if (!branch || branch->nodes.first == MAP_NONE)
		return;

	struct map_span outcomes = node_at(automaton, branch->nodes.last)->outcomes;
	const struct automaton_node *one =
		outcomes.count == 2 ? outcome_arm(automaton, outcomes.first) : NULL;
	const struct automaton_node *other =
		one ? outcome_arm(automaton, outcomes.first + 1) : NULL;

	if (!other || one == other || !nodes_call_same_name(automaton, one, other))
		return;
	for (struct event *call;
	     (call = (struct event *)block_call_before(events, block)) &&
	     call->nodes.first == MAP_NONE && !call->is_outside && !call->is_idle;
	     block = call->block)
		call->is_idle = true;
}

static int event_compare(const void *left, const void *right, void *automaton)
{
	const struct event *a = left, *b = right;

	if (a->nodes.first == MAP_NONE || b->nodes.first == MAP_NONE)
		return COMPARE(a->nodes.first, b->nodes.first);
	return COMPARE(event_order(automaton, a), event_order(automaton, b));
}

/* The scheduler mixes the instructions of a block, so they are taken in the source's order. */
static void instructions_sort(struct events *events, uint32_t block)
{
	struct map_span span = events->of_block[block];

	for (uint32_t first = span.first, end; first < span.first + span.count; first = end + 1) {
		for (end = first; end < span.first + span.count &&
				  (event_at(events, end)->kind == EVENT_CODE ||
				   (event_at(events, end)->is_idle &&
				    event_at(events, end)->kind == EVENT_MARKER));)
			end++;
		if (end - first > 1)
			g_qsort_with_data(event_at(events, first), (int)(end - first),
					  sizeof(struct event), event_compare, events->automaton);
	}
}

static bool block_starts_run(const struct events *events, uint32_t block)
{
	const struct observed_code *code = events->automaton->code;
	uint32_t before = code->flow.neighbours[code->flow.previous[block].first];

	return before == code->block_count || !events->covers[before] ||
	       block_continuation(code, before) != block;
}

void code_motion_discount(struct events *events)
{
	array_each (uint32_t, block, events->blocks)
		flattened_arms_discount(events, *block);
	array_each (uint32_t, block, events->blocks)
		if (block_starts_run(events, *block))
			speculation_drop(events, *block);
	array_each (uint32_t, block, events->blocks)
		hoisted_calls_discount(events, *block);
	late_events_discount(events);
	array_each (uint32_t, block, events->blocks)
		instructions_sort(events, *block);
}
