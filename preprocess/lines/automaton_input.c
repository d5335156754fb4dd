#include "preprocess/lines/automaton_input.h"

#include "lib/util/worklist.h"
#include "preprocess/lines/costs.h"
#include "preprocess/lines/return_values.h"

static const struct node_range no_nodes = { MAP_NONE, MAP_NONE };

/* Moves the place out to the nearest scope that the automaton has. MAP_NONE if it has none. */
static uint32_t place_project(const struct automaton *automaton, struct place *place)
{
	const struct function_info *debuginfo = automaton->code->debuginfo;

	if (!function_info_scope_holds(debuginfo, instance_at(automaton, 0)->scope, place->scope))
		return MAP_NONE;
	while (automaton_instance_of(automaton, place->scope) == MAP_NONE)
		*place = function_info_scope(debuginfo, place->scope)->call;
	return automaton_instance_of(automaton, place->scope);
}

struct node_range instance_find(const struct automaton *automaton, uint32_t index,
				const struct place *place)
{
	const struct instance *instance = instance_at(automaton, index);
	struct node_range range = parsed_function_find(instance->function, place);

	if (range.first == MAP_NONE)
		return range;
	return (struct node_range){ instance->first_node + range.first,
				    instance->first_node + range.last };
}

static struct node_range single(uint32_t node)
{
	return (struct node_range){ node, node };
}

/* A test has no code of its own, and code at a case label is that of its switch. */
static struct node_range range_for_code(const struct automaton *automaton, struct node_range range)
{
	if (range.first == MAP_NONE)
		return range;

	const struct automaton_node *first = node_at(automaton, range.first);

	if (first->syntax->kind == SYNTAX_TEST && range.last == range.first + 1)
		return single(range.last);
	if (first->syntax->kind == SYNTAX_ARM && range.first == range.last &&
	    first->syntax->guard != MAP_NONE) {
		uint32_t guard =
			instance_at(automaton, first->instance)->first_node + first->syntax->guard;

		if (node_kind(automaton, guard) == SYNTAX_SWITCH)
			return (struct node_range){
				guard, guard + node_at(automaton, guard)->syntax->finish -
					       first->syntax->guard
			};
	}
	return range;
}

struct node_range automaton_find_code(const struct automaton *automaton, const struct place *place)
{
	uint32_t instance = automaton_instance_of(automaton, place->scope);

	return instance == MAP_NONE
		       ? no_nodes
		       : range_for_code(automaton, instance_find(automaton, instance, place));
}

static bool marker_is_evidence(const struct automaton *automaton, const struct event *event)
{
	if (event->in_helper || event->nodes.first == MAP_NONE)
		return false;
	/* GCC marks `for (;;)` twice a round. The machine function's own entry needs no marker. */
	return node_kind(automaton, event->nodes.first) != SYNTAX_LOOP &&
	       (event->nodes.first != SYNTAX_ENTRY_NODE || instance_at(automaton, 0)->scope);
}

static bool code_is_evidence(const struct automaton *automaton, const struct event *event)
{
	if (event->nodes.first == MAP_NONE || event->is_select)
		return false;

	uint8_t kind = node_kind(automaton, event->nodes.first);

	/* Prologues and epilogues are moved and shared freely. */
	return (kind != SYNTAX_ENTRY || event->nodes.last > event->nodes.first) &&
	       kind != SYNTAX_CLOSING_BRACE && kind != SYNTAX_ARM && kind != SYNTAX_LABEL &&
	       kind != SYNTAX_DECLARATION && kind != SYNTAX_LOOP;
}

static bool any_node_calls(const struct automaton *automaton, const char *name)
{
	array_each (struct automaton_node, node, automaton->nodes)
		if (node_find_call(automaton, node, name, NULL))
			return true;
	return false;
}

/* The instance of this name that is inlined in `outer`, at any depth, if there is just one. */
static uint32_t only_instance_within(const struct automaton *automaton, uint32_t outer,
				     const char *name)
{
	uint32_t found = MAP_NONE, count = 0;

	for (uint32_t i = 1; i < automaton->instances->len; i++)
		if (g_str_equal(instance_at(automaton, i)->name, name) &&
		    function_info_scope_holds(automaton->code->debuginfo,
					      instance_at(automaton, outer)->scope,
					      instance_at(automaton, i)->scope)) {
			found = i;
			count++;
		}
	return count == 1 ? found : MAP_NONE;
}

/* The instance whose tail a call at the event's place goes on with, or MAP_NONE. */
static uint32_t split_head_find(const struct automaton *automaton, const struct event *event,
				uint32_t instance)
{
	if (g_str_equal(instance_at(automaton, instance)->name, event->callee) &&
	    (event->nodes.first == MAP_NONE ||
	     !node_find_call(automaton, node_at(automaton, event->nodes.first), event->callee,
			     NULL)))
		return instance;
	for (uint32_t node = event->nodes.first; node != MAP_NONE && node <= event->nodes.last;
	     node++)
		for (uint32_t i = node_at(automaton, node)->first_child; i != MAP_NONE;
		     i = instance_at(automaton, i)->next_sibling)
			if (g_str_equal(instance_at(automaton, i)->name, event->callee))
				return i;
	/* It may have the place of any other line of a function around its own. */
	if (event->nodes.first == MAP_NONE ||
	    node_find_call(automaton, node_at(automaton, event->nodes.first), event->callee, NULL))
		return MAP_NONE;
	for (uint32_t i = event->observation;
	     i-- > automaton->code->observed[event->block].first;) {
		uint32_t latest = automaton_instance_of(
			automaton, observation_at(automaton->code, i)->place.scope);

		if (latest != MAP_NONE &&
		    g_str_equal(instance_at(automaton, latest)->name, event->callee))
			return latest;
	}
	return only_instance_within(automaton, instance, event->callee);
}

/* Without columns, the callee's name may still tell the nodes of a line apart. */
static struct node_range range_narrow_to_call(const struct automaton *automaton,
					      struct node_range range, const char *callee)
{
	uint32_t found = MAP_NONE;

	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++) {
		if (!node_find_call(automaton, node_at(automaton, i), callee, NULL))
			continue;
		if (found != MAP_NONE || node_has_inner(automaton, node_at(automaton, i)))
			return range;
		found = i;
	}
	return found == MAP_NONE ? range : single(found);
}

static void call_describe(struct automaton *automaton, struct event *event,
			  const struct observation *observation, const struct place *place)
{
	uint32_t instance = automaton_instance_of(automaton, place->scope);
	const struct parsed_function *function = instance_at(automaton, instance)->function;

	event->callee = observation->callee;
	if (event->callee && observation->calls_split_tail &&
	    (instance = split_head_find(automaton, event, instance)) != MAP_NONE) {
		struct instance *head = instance_at(automaton, instance);

		head->calls_tail = true;
		event->kind = EVENT_HANDOVER;
		event->ignore_cost = COST_IGNORE_CALL;
		event->nodes =
			(struct node_range){ head->first_node,
					     head->first_node + head->function->graph->exit };
		return;
	}
	event->callee = event->in_helper ? NULL : event->callee;
	event->nodes = range_narrow_to_call(automaton, event->nodes, event->callee);
	if (event->nodes.first != MAP_NONE)
		event->ignore_cost = COST_IGNORE_CALL;
	else if (place->file == function->file && place->line >= function->graph->first_line &&
		 place->line <= function->graph->last_line)
		event->is_idle = true; /* a destructor, at the brace that ends a block */
	else
		event->ignore_cost =
			any_node_calls(automaton, event->callee) ? COST_IGNORE_CALL : COST_NEARBY;
}

static bool block_is_dead_end(const struct observed_code *code, uint32_t block)
{
	const struct map_block *row = observed_block(code, block);

	return !row->edges.count && (row->end == END_CALLS || row->end == END_TRAPS);
}

/* The compiler may give the branch of `if (helper())` to the helper's `return`. */
static struct node_range deciding_caller(const struct automaton *automaton, uint32_t instance)
{
	for (uint32_t caller; (caller = instance_at(automaton, instance)->caller) != MAP_NONE;
	     instance = node_at(automaton, caller)->instance)
		if (node_is_decision(node_at(automaton, caller)))
			return single(caller);
	return no_nodes;
}

/* The node of the call that ends a dead end, or MAP_NONE. */
static uint32_t dead_end_node(const struct automaton *automaton, uint32_t block)
{
	struct map_span span = automaton->code->observed[block];
	struct place place =
		span.count ? observation_at(automaton->code, span.first + span.count - 1)->place
			   : (struct place){ 0 };
	uint32_t instance = place.file ? place_project(automaton, &place) : MAP_NONE;

	return instance == MAP_NONE
		       ? MAP_NONE
		       : range_for_code(automaton, instance_find(automaton, instance, &place))
				 .first;
}

/* Notes a way out that leads nowhere, and whether that is part of the statement that branches. */
static void dead_ends_note(const struct automaton *automaton, struct event *event,
			   struct node_range compared)
{
	const struct map_block *block = observed_block(automaton->code, event->block);
	enum source_language language = instance_at(automaton, 0)->function->graph->language;

	span_each (edge, block->edges) {
		uint32_t target = edge_target(automaton->code, edge);

		if (!block_is_dead_end(automaton->code, target))
			continue;

		uint32_t node = dead_end_node(automaton, target);

		event->has_dead_end = true;
		if (language != LANGUAGE_GO || block->edges.count != 2 || node == MAP_NONE ||
		    (node != event->nodes.first && node != compared.first))
			continue;
		event->is_check = true;
		event->nodes = node == compared.first ? compared : event->nodes;
		event->compared = no_nodes;
	}
}

static bool range_cannot_branch(const struct automaton *automaton, struct node_range range)
{
	const struct automaton_node *node =
		range.first == MAP_NONE ? NULL : node_at(automaton, range.first);

	return node && range.first == range.last && node->syntax->kind == SYNTAX_STATEMENT &&
	       !node->syntax->calls.count && !(node->syntax->flags & SYNTAX_MAY_HIDE_FLOW) &&
	       node_graph(automaton, node)->language == LANGUAGE_C;
}

static bool block_checks_stack(const struct observed_code *code, uint32_t block)
{
	span_each (edge, observed_block(code, block)->edges)
		if (block_fails_stack_check(code, edge_target(code, edge)))
			return true;
	return false;
}

static void branch_describe(const struct automaton *automaton, struct event *event,
			    const struct observation *observation, uint32_t instance)
{
	const struct map_block *block = observed_block(automaton->code, event->block);
	struct place compared = observation->compared;
	uint32_t compared_in = compared.file ? place_project(automaton, &compared) : MAP_NONE;

	/* It may fault, or is no test of the source's. */
	if ((block->end != END_BRANCHES && block->end != END_SWITCHES) ||
	    block_checks_stack(automaton->code, event->block)) {
		event->nodes = no_nodes;
		event->stray_cost = COST_IMPOSSIBLE;
		return;
	}
	/* A branch that the compiler made has no row, and so the place of whatever came before. */
	if (!event->in_helper && range_cannot_branch(automaton, event->nodes))
		event->nodes = no_nodes;
	if (compared_in != MAP_NONE)
		event->compared =
			range_for_code(automaton, instance_find(automaton, compared_in, &compared));
	dead_ends_note(automaton, event, event->compared);
	if (event->is_check) {
		event->ignore_cost = COST_IGNORE_LATE;
		event->stray_cost = COST_IMPOSSIBLE;
		return;
	}
	if (!range_has_decision(automaton, event->compared))
		event->compared =
			instance == MAP_NONE || range_has_decision(automaton, event->nodes)
				? no_nodes
				: deciding_caller(automaton, instance);

	if (event->nodes.first != MAP_NONE || event->is_outside) {
		event->ignore_cost = COST_IGNORE_BRANCH;
		event->stray_cost = COST_MISPLACED;
	} else {
		event->ignore_cost = event->compared.first == MAP_NONE ? COST_IGNORE_UNLOCATED
								       : COST_IGNORE_BRANCH;
		event->stray_cost = event->compared.first == MAP_NONE ? 0 : COST_OTHER_OPERAND;
	}
}

/* Whether an observation that is not the root's shows that the root is not running. */
static bool observation_excludes_root(const struct automaton *automaton,
				      const struct observation *observation)
{
	if (observation->kind == OBSERVED_RETURN)
		return true;
	if (!observation->place.file ||
	    function_info_scope_holds(automaton->code->debuginfo, instance_at(automaton, 0)->scope,
				      observation->place.scope))
		return false;
	return observation->kind == OBSERVED_CALL || observation->kind == OBSERVED_BRANCH ||
	       (observation->kind == OBSERVED_MARKER && instance_at(automaton, 0)->has_markers);
}

/* The compiler makes memcpy() or memset() of a loop, with the line of any one of its statements. */
static bool call_replaces_loop(const struct automaton *automaton, struct node_range range)
{
	return range_cannot_branch(automaton, range) &&
	       node_at(automaton, range.first)->syntax->loop != MAP_NONE &&
	       node_at(automaton, range.first)->syntax->guard != MAP_NONE;
}

static struct event event_make(struct automaton *automaton, uint32_t block, uint32_t index)
{
	static const uint8_t kinds[] = {
		[OBSERVED_MARKER] = EVENT_MARKER, [OBSERVED_CODE] = EVENT_CODE,
		[OBSERVED_SELECT] = EVENT_CODE,	  [OBSERVED_CALL] = EVENT_CALL,
		[OBSERVED_BRANCH] = EVENT_BRANCH, [OBSERVED_RETURN] = EVENT_CALL,
	};
	const struct observation *observation = observation_at(automaton->code, index);
	struct place place = observation->place;
	uint32_t instance = place_project(automaton, &place);
	struct event event = {
		.kind = kinds[observation->kind],
		.is_outside = observation_excludes_root(automaton, observation),
		.in_helper = place.scope != observation->place.scope,
		.at_label = observation->kind == OBSERVED_MARKER &&
			    observation->address == observed_block(automaton->code, block)->address,
		.is_select = observation->kind == OBSERVED_SELECT,
		.nodes = no_nodes,
		.compared = no_nodes,
		.observation = index,
		.scope = place.scope,
		.block = block,
	};

	if (instance != MAP_NONE && !event.is_outside)
		event.nodes = instance_find(automaton, instance, &place);
	if (event.kind == EVENT_CALL && !event.in_helper &&
	    call_replaces_loop(automaton, event.nodes)) {
		event.kind = EVENT_CODE;
		event.is_select = true;
	}
	if (event.kind == EVENT_MARKER) {
		/* A block that several share may have kept the markers of only one of them. */
		event.ignore_cost = event.at_label && block_is_join(automaton->code, block)
					    ? COST_IGNORE_CODE
					    : COST_IGNORE_MARKER;
		event.is_idle = !event.is_outside && !marker_is_evidence(automaton, &event);
		return event;
	}
	if (event.kind == EVENT_CODE) {
		event.ignore_cost = COST_IGNORE_CODE;
		/* Go gives a spill the line that uses the value, but does not call its row a
		 * statement. */
		event.is_idle =
			!code_is_evidence(automaton, &event) ||
			(!observation->begins_line &&
			 instance_at(automaton, 0)->function->graph->language == LANGUAGE_GO);
	}
	if (!event.is_idle || event.is_select)
		event.nodes = range_for_code(automaton, event.nodes);
	if (event.kind == EVENT_BRANCH)
		branch_describe(automaton, &event, observation, instance);
	else if (event.is_outside)
		event.ignore_cost =
			observation->kind == OBSERVED_RETURN ? COST_IMPOSSIBLE : COST_IGNORE_CALL;
	else if (event.kind == EVENT_CALL && instance != MAP_NONE)
		call_describe(automaton, &event, observation, &place);
	else if (event.kind == EVENT_CALL)
		event.is_idle = true;
	return event;
}

/* After an exception, only a handler runs statements. The rest destroys what others have made. */
static bool event_is_in_handler(const struct automaton *automaton, const struct event *event)
{
	for (uint32_t index = event->nodes.first; index != MAP_NONE;) {
		const struct automaton_node *node = node_at(automaton, index);
		const struct instance *instance = instance_at(automaton, node->instance);

		if (node->syntax->kind == SYNTAX_ARM &&
		    token_equals(statement_graph_token(instance->function->graph,
						       node->syntax->tokens.first),
				 "catch"))
			return true;
		index = node->syntax->guard == MAP_NONE
				? instance->caller
				: instance->first_node + node->syntax->guard;
	}
	return false;
}

/* Whether it says nothing that the latest event of its kind in the block has not said. */
static bool event_repeats(const struct events *events, const struct event *event)
{
	if (event->kind == EVENT_BRANCH || event->is_select ||
	    (!event->is_outside && event->kind != EVENT_MARKER && event->kind != EVENT_CODE))
		return false;
	for (uint32_t i = events->list->len; i-- > events->of_block[event->block].first;) {
		const struct event *earlier = event_at(events, i);

		if (event->is_outside && !earlier->is_idle)
			return earlier->is_outside && event->ignore_cost != COST_IMPOSSIBLE &&
			       (event->at_label || !earlier->at_label);
		if (earlier->kind == event->kind && earlier->is_idle == event->is_idle &&
		    earlier->nodes.first == event->nodes.first && !earlier->is_select)
			return event->at_label || !earlier->at_label;
		if (event->kind == EVENT_MARKER && earlier->kind == EVENT_MARKER &&
		    !earlier->is_idle)
			return false;
	}
	return false;
}

/* Whether a statement has code in a block that the way from this one to the return passes. */
static bool statement_follows(struct automaton *automaton, uint32_t block)
{
	const struct observed_code *code = automaton->code;

	while (observed_block(code, block)->edges.count) {
		uint32_t edge = observed_block(code, block)->edges.first;

		edge += block_is_dead_end(code, edge_target(code, edge));
		block = edge_target(code, edge);
		span_each (i, code->observed[block]) {
			struct event event = event_make(automaton, block, i);

			if (!event.is_idle && event.nodes.first != MAP_NONE &&
			    node_kind(automaton, event.nodes.first) != SYNTAX_RETURN &&
			    node_kind(automaton, event.nodes.first) != SYNTAX_CLOSING_BRACE)
				return true;
		}
	}
	return false;
}

/* It comes before the block's branch or return, and before what the closing brace has. */
static void result_event_add(struct events *events, uint32_t block, int32_t result)
{
	struct event event = { .kind = EVENT_RESULT,
			       .ignore_cost = COST_IGNORE_RESULT,
			       .nodes = no_nodes,
			       .compared = no_nodes,
			       .observation = MAP_NONE,
			       .block = block,
			       .result = result };
	uint32_t at = events->list->len;

	for (; at > events->of_block[block].first; at--) {
		const struct event *last = event_at(events, at - 1);

		if (!last->is_idle && !last->is_outside && last->kind != EVENT_BRANCH &&
		    (last->nodes.first == MAP_NONE ||
		     node_at(events->automaton, last->nodes.first)->instance ||
		     node_kind(events->automaton, last->nodes.first) != SYNTAX_CLOSING_BRACE))
			break;
	}
	g_array_insert_val(events->list, at, event);
}

static void block_add_events(struct events *events, uint32_t block,
			     const struct block_result *result)
{
	struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	const struct instance *root = instance_at(automaton, 0);

	events->of_block[block].first = events->list->len;
	if (block_fails_stack_check(code, block))
		return;
	if (block == 0 && root->scope == 0 &&
	    !function_info_scope_is_split_tail(code->debuginfo, 0))
		array_add(struct event, events->list, .kind = EVENT_MARKER,
			  .ignore_cost = COST_IGNORE_CALL, .at_label = true,
			  .nodes = single(SYNTAX_ENTRY_NODE), .compared = no_nodes,
			  .observation = MAP_NONE);
	span_each (i, code->observed[block]) {
		struct event event = event_make(automaton, block, i);

		if (code->unwinds[block] && !event.is_outside &&
		    !event_is_in_handler(automaton, &event)) {
			event.is_idle = event.kind != EVENT_BRANCH;
			event.nodes = event.compared = no_nodes;
			event.ignore_cost = 0;
			event.stray_cost = COST_IMPOSSIBLE;
		}
		if ((!event.is_idle || event.is_select || event.nodes.first != MAP_NONE) &&
		    !event_repeats(events, &event))
			array_append(events->list, &event);
	}
	if (result && result->is_known && !statement_follows(automaton, block))
		result_event_add(events, block, result->value);
	events->of_block[block].count = events->list->len - events->of_block[block].first;
}

/* Whether the block ends outside the root for certain. */
static bool block_leaves_root(const struct automaton *automaton, uint32_t block)
{
	const struct observed_code *code = automaton->code;
	bool left = false;

	span_each (i, code->observed[block]) {
		const struct observation *observation = observation_at(code, i);

		if (observation->kind == OBSERVED_BRANCH)
			continue;
		if (observation_excludes_root(automaton, observation))
			left = !(observation->kind == OBSERVED_MARKER &&
				 observation->address == observed_block(code, block)->address &&
				 block_is_join(code, block));
		else if (function_info_scope_holds(code->debuginfo,
						   instance_at(automaton, 0)->scope,
						   observation->place.scope))
			left = false;
	}
	return left;
}

static int block_compare_order(const void *left, const void *right, void *flow)
{
	const uint32_t *order = ((const struct digraph *)flow)->order;

	return COMPARE(order[*(const uint32_t *)left], order[*(const uint32_t *)right]);
}

static void blocks_choose(struct events *events, const GArray *seeds)
{
	const struct observed_code *code = events->automaton->code;
	bool is_inlined = instance_at(events->automaton, 0)->scope;
	g_auto(Worklist) work = worklist_new(code->block_count);

	for (uint32_t i = 0; i < (is_inlined ? seeds->len : code->block_count); i++)
		worklist_add(&work, is_inlined ? g_array_index(seeds, uint32_t, i) : i);
	for (uint32_t block; worklist_next(&work, &block);) {
		g_array_append_val(events->blocks, block);
		events->covers[block] = true;
		if (is_inlined && !block_leaves_root(events->automaton, block))
			span_each (i, code->flow.next[block])
				worklist_add(&work, code->flow.neighbours[i]);
	}
	g_array_sort_with_data(events->blocks, block_compare_order, (void *)&code->flow);
}

void events_init(struct events *events, struct automaton *automaton, const GArray *seeds)
{
	*events =
		(struct events){ .automaton = automaton,
				 .list = array_new(struct event),
				 .blocks = array_new(uint32_t),
				 .owned = g_ptr_array_new_with_free_func(g_free),
				 .of_block = g_new0(struct map_span, automaton->code->block_count),
				 .selects = g_new0(struct select *, automaton->code->block_count),
				 .covers = g_new0(bool, automaton->code->block_count) };
	automaton->is_one_block = seeds->len == 1;
	blocks_choose(events, seeds);
	g_autofree struct block_result *results = block_results_find(automaton);

	array_each (uint32_t, block, events->blocks)
		block_add_events(events, *block, results ? &results[*block] : NULL);
}

void events_clear(struct events *events)
{
	array_each (struct event, event, events->list)
		g_clear_pointer(&event->chain, g_array_unref);
	g_array_unref(events->list);
	g_array_unref(events->blocks);
	g_ptr_array_unref(events->owned);
	g_free(events->of_block);
	g_free(events->selects);
	g_free(events->covers);
}

bool event_is_of(const struct automaton *automaton, const struct event *event, uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);
	const struct instance *instance = instance_at(automaton, node->instance);

	if (event->nodes.first == MAP_NONE || event->observation == MAP_NONE ||
	    event->kind == EVENT_HANDOVER)
		return false;
	if (node->syntax->kind == SYNTAX_ENTRY)
		return node_at(automaton, event->nodes.first)->instance == node->instance;
	return node_range_holds(event->nodes, index) ||
	       (event->nodes.first > index &&
		event->nodes.first <= instance->first_node + node->facts->last_inner);
}

struct scope *event_helper(const struct automaton *automaton, const struct event *event)
{
	const struct function_info *debuginfo = automaton->code->debuginfo;
	struct scope *helper = function_info_scope(
		debuginfo, observation_at(automaton->code, event->observation)->place.scope);

	while (helper->call.scope != event->scope)
		helper = function_info_scope(debuginfo, helper->call.scope);
	return helper;
}

const struct event *block_call_before(const struct events *events, uint32_t block)
{
	const struct observed_code *code = events->automaton->code;
	uint32_t before = code->flow.neighbours[code->flow.previous[block].first];

	if (code->flow.previous[block].count != 1 || before == code->block_count ||
	    !events->of_block[before].count)
		return NULL;

	struct map_span span = events->of_block[before];
	const struct event *call = event_at(events, span.first + span.count - 1);

	return call->kind == EVENT_CALL ? call : NULL;
}
