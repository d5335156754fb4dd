#include "preprocess/lines/automaton_input.h"

#include "lib/util/worklist.h"
#include "preprocess/lines/costs.h"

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

static struct node_range instance_find(const struct automaton *automaton, uint32_t index,
				       const struct place *place)
{
	const struct instance *instance = instance_at(automaton, index);
	struct node_range range = parsed_function_find(instance->function, place);

	if (range.first == MAP_NONE)
		return range;
	return (struct node_range){ instance->first_node + range.first,
				    instance->first_node + range.last };
}

static uint8_t node_kind(const struct automaton *automaton, uint32_t node)
{
	return node_at(automaton, node)->syntax->kind;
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

static bool range_has_decision(const struct automaton *automaton, struct node_range range)
{
	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++)
		if (node_is_decision(node_at(automaton, i)))
			return true;
	return false;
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
	return MAP_NONE;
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

	event->callee = event->in_helper ? NULL : observation->callee;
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

static void branch_describe(const struct automaton *automaton, struct event *event,
			    const struct observation *observation, uint32_t instance)
{
	const struct map_block *block = observed_block(automaton->code, event->block);
	struct place compared = observation->compared;
	uint32_t compared_in = compared.file ? place_project(automaton, &compared) : MAP_NONE;

	if (block->end != END_BRANCHES && block->end != END_SWITCHES) { /* it may fault */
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

static void block_add_events(struct events *events, uint32_t block)
{
	struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	const struct instance *root = instance_at(automaton, 0);

	events->of_block[block].first = events->list->len;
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

static void call_note(struct automaton *automaton, const struct event *event, uint32_t index)
{
	struct automaton_node *node = node_at(automaton, event->nodes.first);

	node->evidence |= node->evidence & HAS_CALL ? HAS_SEVERAL_CALLS : HAS_CALL;
	node->first_call_event = MIN(node->first_call_event, index);
	if (!event->callee)
		return;
	node_match_calls(automaton, node, event->callee);
	for (uint32_t i = node->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling)
		instance_at(automaton, i)->is_called_too |=
			g_str_equal(instance_at(automaton, i)->name, event->callee);

	uint32_t count = 0;
	const struct syntax_call *text = node_find_call(automaton, node, event->callee, &count);

	if (count == 1 && !text->is_conditional && (!node->key_call || !text->is_argument))
		node->key_call = event->callee;
}

static void branch_note(struct automaton *automaton, struct node_range range, bool in_helper)
{
	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++)
		if (range.first == range.last || node_is_decision(node_at(automaton, i)))
			node_at(automaton, i)->evidence |=
				HAS_BRANCH | (in_helper ? 0 : HAS_OWN_BRANCH);
}

static void event_note(struct automaton *automaton, const struct event *event, uint32_t index)
{
	if (event->kind == EVENT_BRANCH && !event->is_check) {
		branch_note(automaton, event->nodes, event->in_helper);
		branch_note(automaton, event->compared, event->in_helper);
	}
	if (event->nodes.first == MAP_NONE || event->kind == EVENT_HANDOVER)
		return;

	struct automaton_node *node = node_at(automaton, event->nodes.first);

	if (event->kind == EVENT_CODE)
		node->evidence |= HAS_CODE;
	if (event->is_idle || event->kind == EVENT_CODE)
		return;
	if (event->kind == EVENT_MARKER)
		node->evidence |= HAS_MARKER;
	if (event->kind == EVENT_CALL)
		call_note(automaton, event, index);
	for (uint32_t i = node->instance; i > 0;
	     i = node_at(automaton, instance_at(automaton, i)->caller)->instance)
		instance_at(automaton, i)->first_event =
			MIN(instance_at(automaton, i)->first_event, index);
}

/* A name that was inlined is a function's, whether or not it is in the automaton. */
static void inlined_calls_note(struct automaton *automaton)
{
	const struct function_info *debuginfo = automaton->code->debuginfo;
	uint32_t root = instance_at(automaton, 0)->scope;

	for (uint32_t i = root + 1; i <= root + function_info_scope(debuginfo, root)->descendants;
	     i++) {
		struct scope *scope = function_info_scope(debuginfo, i);
		uint32_t instance = automaton_instance_of(automaton, scope->call.scope);

		if (instance == MAP_NONE)
			continue;

		struct node_range range = instance_find(automaton, instance, &scope->call);
		const char *name =
			observed_code_short_name(automaton->code, dwarf_diename(&scope->die) ?: "");

		for (uint32_t node = range.first; node != MAP_NONE && node <= range.last; node++)
			node_match_calls(automaton, node_at(automaton, node), name);
	}
}

static void node_conclude(const struct automaton *automaton, struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	const struct syntax_node *syntax = node->syntax;

	node->has_macro = syntax->flags & SYNTAX_MAY_BE_MACRO && !syntax->calls.count;
	for (uint32_t i = 0; i < syntax->calls.count; i++)
		node->has_unseen_call |= i >= 32 || !(node->matched_calls >> i & 1);
	for (uint32_t i = 0; i < syntax->calls.count && syntax->flags & SYNTAX_MAY_BE_MACRO; i++) {
		const struct syntax_call *call =
			&g_array_index(graph->calls, struct syntax_call, syntax->calls.first + i);

		node->has_macro |=
			graph->language == LANGUAGE_RUST
				? call->is_macro
				: !call->is_member && (i >= 32 || !(node->matched_calls >> i & 1));
	}
	node->has_unseen_call |= node->has_macro;
	/* A macro may have the name of the function that it sometimes calls. */
	if ((node->evidence & HAS_OWN_BRANCH && !node_is_decision(node) &&
	     syntax->flags & SYNTAX_MAY_BE_MACRO) ||
	    syntax->flags & (SYNTAX_PROPAGATES | SYNTAX_SUSPENDS) || syntax->kind == SYNTAX_ENTRY ||
	    syntax->kind == SYNTAX_LOOP_NEXT)
		node->key_call = NULL;
	for (uint32_t i = node->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling)
		if (instance_at(automaton, i)->is_called_too)
			node->key_call = NULL;
}

static uint32_t event_order(const struct automaton *automaton, const struct event *event)
{
	return automaton->flow.order[node_at(automaton, event->nodes.first)->before];
}

static const struct event *block_branch(const struct events *events, uint32_t block)
{
	struct map_span span = events->of_block[block];
	const struct event *last =
		span.count ? event_at(events, span.first + span.count - 1) : NULL;

	return last && last->kind == EVENT_BRANCH && !last->is_check ? last : NULL;
}

static bool range_has_branch(const struct automaton *automaton, struct node_range range)
{
	for (uint32_t i = range.first; i <= range.last; i++)
		if (node_at(automaton, i)->evidence & HAS_BRANCH)
			return true;
	return false;
}

/*
 * GCC keeps a marker from the unreachable end of a macro such as BUG(), even once it knows that the
 * arm is never taken. So where neither the macro nor its guard has code, the marker proves nothing.
 */
static void leftover_markers_drop(struct events *events)
{
	const struct automaton *automaton = events->automaton;

	array_each (struct event, event, events->list) {
		if (event->kind != EVENT_MARKER || event->nodes.first == MAP_NONE)
			continue;

		struct automaton_node *node = node_at(automaton, event->nodes.first);
		uint32_t first = instance_at(automaton, node->instance)->first_node,
			 guard = node->syntax->guard;

		if (!node->has_macro || node->evidence & (HAS_CODE | HAS_CALL | HAS_BRANCH) ||
		    node->first_child != MAP_NONE || guard == MAP_NONE ||
		    range_has_branch(
			    automaton,
			    (struct node_range){
				    first + guard,
				    first + node_at(automaton, first + guard)->facts->last_inner }))
			continue;
		event->is_idle = true;
		node->evidence &= ~HAS_MARKER;
	}
}

/* Whether the event is the code of a test, and the branch that ends its run of blocks is that
 * test's. */
static bool event_leads_to(const struct automaton *automaton, const struct event *event,
			   const struct event *branch)
{
	return branch && range_has_decision(automaton, event->nodes) &&
	       (node_range_holds(branch->nodes, event->nodes.first) ||
		node_range_holds(branch->compared, event->nodes.first));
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
		event->picks = event->is_select;
		return event->is_select ? 0 : UINT32_MAX;
	}

	const struct automaton_node *node = node_at(automaton, event->nodes.first);
	bool decides = range_has_decision(automaton, event->nodes);

	if (event_leads_to(automaton, event, branch) ||
	    !(event->is_select || (decides && !event->is_idle)))
		return UINT32_MAX;
	event->picks = event->is_select || !(node->evidence & HAS_BRANCH);
	if (!decides && node->syntax->guard != MAP_NONE)
		node = node_at(automaton, instance_at(automaton, node->instance)->first_node +
						  node->syntax->guard);
	return automaton->flow.order[node->before];
}

/* The order of a test without a branch whose call has just returned to the block, or UINT32_MAX. */
static uint32_t open_test_order(const struct events *events, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	const struct digraph *flow = &automaton->code->flow;
	uint32_t before = flow->neighbours[flow->previous[block].first];

	if (flow->previous[block].count != 1 || before == automaton->code->block_count ||
	    !events->covers[before] || !events->of_block[before].count)
		return UINT32_MAX;

	const struct event *call = event_at(events, events->of_block[before].first +
							    events->of_block[before].count - 1);

	return call->kind == EVENT_CALL && range_has_decision(automaton, call->nodes) &&
			       !range_has_branch(automaton, call->nodes)
		       ? event_order(automaton, call)
		       : UINT32_MAX;
}

/*
 * Where a test has code and no branch, or a value is picked by the flags, the instructions of later
 * statements may run whatever the test gives. `first` starts a run of blocks that only cuts divide.
 */
static void speculation_drop(struct events *events, uint32_t first)
{
	struct automaton *automaton = events->automaton;
	uint32_t last = first, limit = open_test_order(events, first);

	while (block_continuation(automaton->code, last) != MAP_NONE)
		last = block_continuation(automaton->code, last);

	const struct event *branch = block_branch(events, last);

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

			if (!event->is_idle && !branches && is_later)
				node->evidence |= HAS_SPECULATED;
			event->is_idle |= branches || is_later || node->evidence & HAS_MARKER;
			/* The test that it picks for is still open. */
			if (event->is_select && !branches &&
			    node_kind(automaton, event->nodes.first) == SYNTAX_SWITCH) {
				event->is_idle = false;
				event->ignore_cost = COST_IGNORE_MARKER;
			}
		}
}

static bool branch_is_chained(const struct events *events, const struct event *branch)
{
	const struct observed_code *code = events->automaton->code;

	span_each (edge, observed_block(code, branch->block)->edges) {
		uint32_t target = edge_target(code, edge);
		const struct event *next = events->covers[target] && target != branch->block
						   ? block_branch(events, target)
						   : NULL;

		if (next && next->nodes.first == branch->nodes.first &&
		    (next->compared.first == branch->compared.first ||
		     next->compared.first == MAP_NONE || branch->compared.first == MAP_NONE))
			return true;
	}
	return false;
}

/*
 * Each operand of && or || that the compiler left alone has a branch with a position of its own.
 * With fewer positions it has combined some, and may test them together or in another order.
 * Without columns, more branches than operands are as hard to share out.
 */
static void merged_conditions_note(struct events *events)
{
	const struct automaton *automaton = events->automaton;
	g_autofree uint32_t *operands = g_new0(uint32_t, automaton->nodes->len);
	g_autofree uint32_t *positions = g_new0(uint32_t, automaton->nodes->len);
	g_autofree bool *chained = g_new0(bool, automaton->nodes->len);
	g_autofree bool *has_columns = g_new0(bool, automaton->nodes->len);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	array_each (struct event, event, events->list) {
		if (event->kind != EVENT_BRANCH || event->nodes.first == MAP_NONE ||
		    event->is_check)
			continue;

		const struct observation *branch =
			observation_at(automaton->code, event->observation);
		uint32_t test = node_test(automaton, event->nodes.first);
		size_t position = branch->place.column
					  ? branch->place.line * 256 + branch->place.column
					  : branch->address;

		event->is_chained = branch_is_chained(events, event);
		chained[test] |= event->is_chained && !event->in_helper;
		has_columns[test] = branch->place.column;
		positions[test] += g_hash_table_add(
			seen, GSIZE_TO_POINTER(position * automaton->nodes->len + test));
	}
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		if (node_kind(automaton, i) == SYNTAX_CONDITION &&
		    !node_is_constant(automaton, node_at(automaton, i)))
			operands[node_test(automaton, i)]++;
	for (uint32_t i = 0; i < automaton->nodes->len; i++) {
		uint32_t test = node_test(automaton, i);
		struct automaton_node *node = node_at(automaton, i);
		/* What has no macro and several branches in a row has taken on those of its
		 * neighbours. */
		bool has_surplus =
			chained[test] &&
			(has_columns[test]
				 ? !node->syntax->calls.count ||
					   (operands[test] > 1 && !node->has_unseen_call)
				 : operands[test] > 1 && positions[test] > operands[test]);

		if (test != i &&
		    (has_surplus || (operands[test] > 1 && positions[test] < operands[test])))
			node->evidence |= IS_MERGED;
	}
}

/* The statement that an outcome leads to, past any labels and braces. */
static const struct automaton_node *outcome_arm(const struct automaton *automaton, uint32_t state)
{
	const struct digraph *flow = &automaton->flow;

	while (state_at(automaton, state)->role != STATE_BEGUN ||
	       !(node_at(automaton, state_at(automaton, state)->node)->facts->traits &
		 NODE_REPORTED)) {
		if (flow->next[state].count != 1 ||
		    flow->order[flow->neighbours[flow->next[state].first]] <= flow->order[state])
			return NULL;
		state = flow->neighbours[flow->next[state].first];
	}
	return node_at(automaton, state_at(automaton, state)->node);
}

/* Whether each test has a way to a statement with the same text as one of the other's. */
static bool tests_have_same_arm(const struct automaton *automaton, struct node_range a,
				struct node_range b)
{
	span_each (i, node_at(automaton, a.last)->outcomes)
		span_each (j, node_at(automaton, b.last)->outcomes) {
			const struct automaton_node *one = outcome_arm(automaton, i),
						    *other = outcome_arm(automaton, j);

			if (one && other && one->instance == other->instance &&
			    one->facts->twin_class == other->facts->twin_class)
				return true;
		}
	return false;
}

static void test_combine(struct automaton *automaton, struct node_range test, uint32_t with)
{
	node_at(automaton, test.first)->combined_with = with;
	for (uint32_t i = test.first + 1; i <= test.last; i++)
		if (node_kind(automaton, i) == SYNTAX_CONDITION)
			node_at(automaton, i)->evidence |= IS_MERGED;
}

static struct node_range test_range(const struct automaton *automaton, uint32_t test)
{
	const struct automaton_node *node = node_at(automaton, test);

	return (struct node_range){ test, instance_at(automaton, node->instance)->first_node +
						  node->facts->last_inner };
}

/*
 * GCC joins `if (a) goto out; if (b) goto out;` into one test with the second's line, and marks
 * both statements before it. Where it then branches twice, it may test either operand first.
 */
static void combined_tests_note(struct events *events, uint32_t block)
{
	struct automaton *automaton = events->automaton;
	const struct event *branch = block_branch(events, block);

	if (!branch || !branch->is_chained || branch->nodes.first == MAP_NONE)
		return;

	struct node_range last = test_range(automaton, node_test(automaton, branch->nodes.first));
	struct event *later = NULL;

	for (uint32_t i = events->of_block[block].count; i-- > 0;) {
		struct event *marker = event_at(events, events->of_block[block].first + i);

		if (marker->kind != EVENT_MARKER || marker->is_idle ||
		    marker->nodes.first == MAP_NONE)
			continue;

		struct node_range test = test_range(automaton, marker->nodes.first);

		if (later ? node_kind(automaton, test.first) != SYNTAX_TEST ||
				    range_has_branch(automaton, test) ||
				    node_is_constant(automaton, node_at(automaton, test.last)) ||
				    !tests_have_same_arm(automaton, test, last)
			  : test.first != last.first)
			return;
		if (later) {
			test_combine(automaton, test, last.first);
			test_combine(automaton, last, last.first);
			later->is_idle = true;
			node_at(automaton, later->nodes.first)->evidence &= ~HAS_MARKER;
		}
		later = marker;
	}
}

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

/* Code that has sunk below later statements, and cleanups, bear the line of an earlier statement.
 */
static void late_events_discount(struct events *events)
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
			} else {
				event->ignore_cost = COST_IGNORE_LATE;
				event->stray_cost = COST_NEARBY;
			}
		}
		latest_in[*block] = latest;
	}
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

void events_init(struct events *events, struct automaton *automaton, const GArray *seeds)
{
	*events =
		(struct events){ .automaton = automaton,
				 .list = array_new(struct event),
				 .blocks = array_new(uint32_t),
				 .of_block = g_new0(struct map_span, automaton->code->block_count),
				 .covers = g_new0(bool, automaton->code->block_count) };
	automaton->is_one_block = seeds->len == 1;
	blocks_choose(events, seeds);
	array_each (uint32_t, block, events->blocks)
		block_add_events(events, *block);
	for (uint32_t i = 0; i < events->list->len; i++)
		event_note(automaton, event_at(events, i), i);
	inlined_calls_note(automaton);
	array_each (struct automaton_node, node, automaton->nodes)
		node_conclude(automaton, node);
	leftover_markers_drop(events);
	automaton_connect(automaton);
	merged_conditions_note(events);
	array_each (uint32_t, block, events->blocks)
		combined_tests_note(events, *block);
	array_each (uint32_t, block, events->blocks)
		if (block_starts_run(events, *block))
			speculation_drop(events, *block);
	late_events_discount(events);
	array_each (uint32_t, block, events->blocks)
		instructions_sort(events, *block);
}

void events_clear(struct events *events)
{
	g_array_unref(events->list);
	g_array_unref(events->blocks);
	g_free(events->of_block);
	g_free(events->covers);
}
