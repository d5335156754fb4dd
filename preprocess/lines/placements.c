#include "preprocess/lines/placements.h"

#include "preprocess/lines/fallback_doubts.h"
#include "preprocess/values/location.h"

/* How many states back the test or macro that left a doubt is looked for. */
#define MAX_BLAME_DISTANCE 64

struct placer {
	const struct events *events;
	const struct automaton *automaton;
	const struct observed_code *code;
	GArray *placements;
	bool *is_placed; /* by state */
	const char *advice;
};

static const char *reason_format(const struct placer *placer, const char *format, uint32_t line)
{
	g_autofree char *cause = g_strdup_printf(format, line);
	g_autofree char *reason = g_strconcat(cause, placer->advice, NULL);

	return map_intern(placer->code->graph->map, reason);
}

static const char *reason_of_doubt(const struct placer *placer, uint32_t state)
{
	const struct automaton *automaton = placer->automaton;

	for (int i = 0; i < MAX_BLAME_DISTANCE && state != MAP_NONE; i++) {
		const struct automaton_state *at = state_at(automaton, state);
		const struct automaton_node *node =
			at->node == MAP_NONE ? NULL : node_at(automaton, at->node);
		const struct automaton_node *decider =
			node ? node_at(automaton, node->decides_for) : NULL;

		if (node && state_is_outcome(at))
			return reason_format(
				placer,
				(node->evidence | decider->evidence) & USES_BRANCH
					? "the compiler gave several ways out of the test on line %u the same code"
					: "the compiler left the test on line %u no branch of its own",
				decider->facts->position.line);
		if (node && i > 0 && state == node->last && node->may_jump)
			return reason_format(placer, "the macro on line %u may jump past it",
					     node->facts->position.line);
		state = automaton->flow.dominator[state];
	}
	return reason_format(placer, "the compiler has merged its code with that of other lines",
			     0);
}

/* Whether the event is in a function that is inlined at the node. */
static bool event_is_below(const struct automaton *automaton, const struct event *event,
			   uint32_t node)
{
	uint32_t index = event->nodes.first;

	while (index != MAP_NONE && index != node)
		index = instance_at(automaton, node_at(automaton, index)->instance)->caller;
	return index == node;
}

/* The event that shows where a node begins: its marker, or else its first code in the block. */
static const struct event *anchor_find(const struct placer *placer, uint32_t node,
				       const struct event *reached)
{
	const struct event *anchor = NULL;

	if (reached->kind == EVENT_MARKER && event_is_of(placer->automaton, reached, node))
		return reached;
	span_each (i, placer->events->of_block[reached->block]) {
		const struct event *event = event_at(placer->events, i);

		if ((event->kind != EVENT_MARKER || event->is_idle ||
		     reached->observation == MAP_NONE) &&
		    event_is_of(placer->automaton, event, node) &&
		    (!anchor || event->observation < anchor->observation))
			anchor = event;
	}
	return anchor;
}

static void placement_locate(const struct placer *placer, struct placement *placement,
			     const struct state_visit *visit, uint32_t node)
{
	const struct observed_code *code = placer->code;
	const struct event *reached =
		visit->event == MAP_NONE ? NULL : event_at(placer->events, visit->event);
	const struct event *anchor = reached ? anchor_find(placer, node, reached) : NULL;
	uint32_t index = anchor ? anchor->observation : reached ? reached->observation : MAP_NONE;

	placement->address = observed_block(code, visit->block)->address;
	placement->view = NO_VIEW;
	if (!reached || reached->block != visit->block) {
		bool arrives = reached && visit->edge != MAP_NONE &&
			       edge_source(code, visit->edge) == reached->block;

		if (!reached ||
		    (!arrives && code->flow.order[reached->block] > code->flow.order[visit->block]))
			placement->rank = UINT32_MAX;
		return;
	}
	if (index == MAP_NONE || (visit->edge != MAP_NONE && reached->kind == EVENT_BRANCH &&
				  edge_source(code, visit->edge) == visit->block &&
				  placement->kind != PLACEMENT_STATEMENT))
		return;

	const struct observation *observation = observation_at(code, index);

	placement->address = observation->address;
	placement->rank = observation_rank(index) - (!anchor || anchor->in_helper);
	if (reached->observation == MAP_NONE)
		placement->rank = 0;
	bool has_markers =
		instance_at(placer->automaton, node_at(placer->automaton, node)->instance)
			->has_markers;

	/* Without markers a statement needs no row: it may begin with an inlined function's code.
	 */
	if (!anchor && !has_markers && event_is_below(placer->automaton, reached, node))
		placement->view = LAST_VIEW;
	if (!anchor)
		return;
	placement->place.scope = anchor->scope;
	if (observation->kind == OBSERVED_MARKER && !anchor->in_helper)
		placement->view = observation->view;
	else if (!has_markers)
		placement->view = LAST_VIEW;
}

static bool node_is_in_inexact_loop(const struct automaton *automaton,
				    const struct automaton_node *node)
{
	while (node) {
		uint32_t caller = instance_at(automaton, node->instance)->caller;

		for (const struct automaton_node *inner = node; inner->syntax->loop != MAP_NONE;) {
			const struct automaton_node *loop =
				node_in(automaton, node, inner->syntax->loop);

			if (loop->evidence & LOOP_IS_INEXACT ||
			    (node->evidence & HAS_SEVERAL_CALLS &&
			     !instance_at(automaton, node->instance)->has_markers))
				return true;
			if (loop == inner)
				break;
			inner = loop;
		}
		node = caller == MAP_NONE ? NULL : node_at(automaton, caller);
	}
	return false;
}

static struct placement placement_of_state(const struct placer *placer, uint32_t state)
{
	const struct automaton *automaton = placer->automaton;
	const struct automaton_state *at = state_at(automaton, state);
	const struct automaton_node *node = node_at(automaton, at->node);
	const struct instance *instance = instance_at(automaton, node->instance);
	struct placement placement = {
		.edge = MAP_NONE, .via = MAP_NONE, .view = NO_VIEW, .reason = ""
	};

	if (at->role != STATE_BEGUN) {
		node = node_at(automaton, node->decides_for);
		placement.kind = at->role == STATE_TRUE ? PLACEMENT_TRUE : PLACEMENT_FALSE;
	} else if (!(node->facts->traits & NODE_COUNTS_LINE)) {
		placement.flags = STATEMENT_CONTINUES;
	}
	if (node->syntax->kind == SYNTAX_ENTRY)
		placement.flags |= STATEMENT_ENTERS;
	placement.place = (struct place){ instance->function->file, node->facts->position.line,
					  node->facts->position.column, instance->scope };
	placement.last_line = node->facts->last_line;
	return placement;
}

/*
 * A visit is written down once all accounts agree on it, which may be some blocks after its
 * statement's first code. This moves it back there, if nothing branches or joins on the way.
 */
static struct state_visit visit_rewind(const struct placer *placer, struct state_visit visit)
{
	if (visit.event == MAP_NONE || visit.edge != MAP_NONE || visit.via != MAP_NONE ||
	    visit.from_outside || visit.select || visit.certainty != VISIT_SURE)
		return visit;

	const struct event *reached = event_at(placer->events, visit.event);
	bool is_own = event_is_of(placer->automaton, reached,
				  state_at(placer->automaton, visit.state)->node);
	uint32_t block = reached->block;

	while (block != visit.block) {
		const struct map_block *row = observed_block(placer->code, block);

		if (row->edges.count != 1 || (row->end == END_CALLS && !is_own) ||
		    block_is_join(placer->code,
				  block = edge_target(placer->code, row->edges.first)) ||
		    block == reached->block)
			return visit;
	}
	visit.block = reached->block;
	return visit;
}

static void visit_place(struct placer *placer, const struct state_visit *visit)
{
	const struct automaton *automaton = placer->automaton;
	uint32_t index = state_at(automaton, visit->state)->node;
	const struct automaton_node *node = node_at(automaton, index);
	struct placement placement = placement_of_state(placer, visit->state);

	placer->is_placed[visit->state] = true;
	placement.block = placer->code->graph->blocks.first + visit->block;
	placement.edge = visit->edge;
	placement.via = visit->via;
	if (visit->via != MAP_NONE)
		placement.flags |= STATEMENT_VIA;
	placement_locate(placer, &placement, visit, index);
	if (visit->certainty != VISIT_SURE) {
		placement.flags |= STATEMENT_DOUBTFUL |
				   (visit->certainty == VISIT_EARLY ? STATEMENT_CONTINUES : 0);
		placement.reason =
			visit->certainty == VISIT_DISAGREES
				? reason_format(
					  placer,
					  "the compiled code does not follow the order of the source here",
					  0)
				: reason_of_doubt(placer, visit->state);
	} else if (visit->select) {
		const struct select *select = visit->select;

		placement.flags |= STATEMENT_DOUBTFUL | STATEMENT_CERTAIN |
				   (visit->value ? STATEMENT_IF_TRUE : STATEMENT_IF_FALSE);
		placement.select_address = select->address;
		placement.test = select->test;
		placement.reason = reason_format(
			placer,
			"the test on line %u has no branch, and its flags were not read on every pass",
			node_at(automaton, select->node)->facts->position.line);
	} else if (visit->from_outside || visit->via != MAP_NONE) {
		placement.flags |= STATEMENT_DOUBTFUL | STATEMENT_CERTAIN |
				   (visit->from_outside ? STATEMENT_FROM_OUTSIDE : 0);
		placement.reason = reason_format(
			placer, "it shares its code with another line, and the counts fit either",
			0);
	}
	/* Each time that a coroutine resumes, it is entered again. */
	if (instance_at(automaton, node->instance)->function->suspends &&
	    (node->syntax->kind == SYNTAX_ENTRY || node->syntax->kind == SYNTAX_CLOSING_BRACE))
		placement.flags |= STATEMENT_IMPLIED;
	if ((!node->key_call || placement.kind != PLACEMENT_STATEMENT) &&
	    node_is_in_inexact_loop(automaton, node))
		placement.flags |= STATEMENT_AT_LEAST;
	array_append(placer->placements, &placement);
}

/* Whether it is a constant, or no path gets to it past one, as in `0 && x`. */
static bool condition_is_settled(const struct automaton *automaton, uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);

	if (!automaton->flow.order[node->last])
		return true;
	for (uint32_t i = node_test(automaton, index);
	     i < index && !state_at(automaton, node->last)->reached; i++)
		if (node_is_constant(automaton, node_at(automaton, i)))
			return true;
	return node_is_constant(automaton, node);
}

/* No likely path enters the state. */
static void unreached_place(struct placer *placer, uint32_t state)
{
	const struct automaton *automaton = placer->automaton;
	uint32_t index = state_at(automaton, state)->node;
	const struct automaton_node *node = node_at(automaton, index);
	struct placement placement = placement_of_state(placer, state);
	if (node_is_configured_out(automaton, node) ||
	    (placement.kind != PLACEMENT_STATEMENT && condition_is_settled(automaton, index)))
		return;
	placement.flags |= STATEMENT_DOUBTFUL | STATEMENT_UNREACHABLE;
	placement.block = placer->code->graph->blocks.first +
			  g_array_index(placer->events->blocks, uint32_t, 0);
	placement.rank = UINT32_MAX;
	array_append(placer->placements, &placement);
}

static bool block_has_own_event(const struct events *events, uint32_t block)
{
	span_each (i, events->of_block[block])
		if (event_at(events, i)->nodes.first != MAP_NONE &&
		    event_at(events, i)->observation != MAP_NONE)
			return true;
	return false;
}

/* Where a part has no code, the path may be that of another part. */
static bool visit_may_be_of_other_part(const struct placer *placer, const struct state_visit *visit)
{
	return placer->automaton->is_part && instance_at(placer->automaton, 0)->scope &&
	       !block_has_own_event(placer->events, visit->block) &&
	       (visit->edge == MAP_NONE ||
		!block_has_own_event(placer->events, edge_source(placer->code, visit->edge)));
}

/* The source's order holds, even where a later statement's instructions come first. */
static void ranks_order(struct placement *placements, uint32_t count)
{
	g_qsort_with_data(placements, (int)count, sizeof(*placements), placement_compare_block,
			  NULL);
	for (uint32_t i = count, least = UINT32_MAX; i-- > 0;) {
		if (i + 1 < count && placements[i].block != placements[i + 1].block)
			least = UINT32_MAX;
		if (placements[i].rank && !placement_is_doubtful(&placements[i]))
			placements[i].rank = least = MIN(least, placements[i].rank);
	}
}

void placements_add(GArray *placements, const struct events *events, const GArray *visits)
{
	const struct automaton *automaton = events->automaton;
	g_autofree bool *is_placed = g_new0(bool, automaton->states->len);
	g_autoptr(GArray) doubts = fallback_doubts_find(events, visits);
	uint32_t first = placements->len;
	struct placer placer = { .events = events,
				 .automaton = automaton,
				 .code = automaton->code,
				 .placements = placements,
				 .is_placed = is_placed,
				 .advice = automaton->code->debuginfo->object->kind == OBJECT_USER
						   ? "; build with less optimisation to tell"
						   : "; trace the values that decide it to tell" };

	array_each (const struct state_visit, visit, visits) {
		struct state_visit rewound = visit_rewind(&placer, *visit);

		if (rewound.certainty == VISIT_SURE &&
		    visit_may_be_of_other_part(&placer, &rewound))
			rewound.certainty = VISIT_DISAGREES;
		visit_place(&placer, &rewound);
	}
	array_each (const struct state_visit, visit, doubts)
		visit_place(&placer, visit);
	for (uint32_t state = 0; state < automaton->states->len; state++)
		if (!is_placed[state] && !state_at(automaton, state)->is_sure &&
		    state_is_reported(automaton, state))
			unreached_place(&placer, state);
	ranks_order(&g_array_index(placements, struct placement, first), placements->len - first);
}

static bool node_has_identical(const struct automaton *automaton, const struct automaton_node *node)
{
	return node_in(automaton, node, node->syntax->next_identical) != node;
}

/* Whether the event runs just when its node does, and is not likely to serve another too. */
static bool event_stands_alone(const struct automaton *automaton, const struct event *event)
{
	const struct automaton_node *node = node_at(automaton, event->nodes.first);

	if (event->is_idle || node_has_identical(automaton, node))
		return false;
	if (event->kind == EVENT_CALL)
		return node->key_call && g_strcmp0(node->key_call, event->callee) == 0;
	return event->kind == EVENT_MARKER && !node->has_macro &&
	       !(event->at_label && block_is_join(automaton->code, event->block));
}

void placements_add_unaligned(GArray *placements, const struct events *events)
{
	const struct automaton *automaton = events->automaton;
	g_autofree bool *is_placed = g_new0(bool, automaton->states->len);
	struct placer placer = { .events = events,
				 .automaton = automaton,
				 .code = automaton->code,
				 .placements = placements,
				 .is_placed = is_placed };
	uint32_t first = placements->len, block = g_array_index(events->blocks, uint32_t, 0);

	for (uint32_t i = 0; i < events->list->len; i++) {
		const struct event *event = event_at(events, i);
		uint32_t state = event->nodes.first == MAP_NONE
					 ? STATE_OUTSIDE
					 : node_begun(node_at(automaton, event->nodes.first));

		if (state_is_reported(automaton, state) && event_stands_alone(automaton, event))
			visit_place(&placer, &(struct state_visit){ .state = state,
								    .event = i,
								    .block = event->block,
								    .edge = MAP_NONE,
								    .via = MAP_NONE });
	}
	for (uint32_t i = first; i < placements->len; i++)
		if (!(g_array_index(placements, struct placement, i).flags & STATEMENT_ENTERS))
			g_array_index(placements, struct placement, i).flags |= STATEMENT_CONTINUES;
	for (uint32_t state = 0; state < automaton->states->len; state++) {
		if (!state_is_reported(automaton, state))
			continue;

		struct placement placement = placement_of_state(&placer, state);

		placement.block = placer.code->graph->blocks.first + block;
		placement.address = observed_block(placer.code, block)->address;
		placement.flags |= STATEMENT_DOUBTFUL;
		placement.reason = "macros hide too much of its function's control flow";
		if (!(placement.flags & STATEMENT_ENTERS) || !is_placed[state])
			array_append(placements, &placement);
	}
}
