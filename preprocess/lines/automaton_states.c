#include "preprocess/lines/automaton_states.h"

#include "preprocess/lines/costs.h"
#include "preprocess/lines/return_values.h"

struct connector {
	struct automaton *automaton;
	GArray *arcs;
	uint32_t *after_call;	  /* by instance: its caller's state once it has returned */
	uint32_t *hidden_returns; /* by node: the state in which its macro may return, or 0 */
	bool *is_threaded;	  /* by node: see returns_thread() */
};

static uint32_t state_add(struct connector *connector, uint32_t node, enum state_role role,
			  uint8_t cost)
{
	return array_add(struct automaton_state, connector->automaton->states, .node = node,
			 .role = role, .cost = cost);
}

static void arc_add(struct connector *connector, uint32_t from, uint32_t to)
{
	array_add(struct arc, connector->arcs, from, to);
}

/* Joins two states by way of a new one that has a cost. */
static void detour_add(struct connector *connector, uint32_t from, uint32_t to, uint8_t cost)
{
	uint32_t between = state_add(connector, MAP_NONE, STATE_BETWEEN, cost);

	arc_add(connector, from, between);
	arc_add(connector, between, to);
}

static uint32_t instance_state(const struct automaton *automaton, const struct instance *instance,
			       uint32_t node)
{
	return node_at(automaton, instance->first_node + node)->before;
}

/* The text does not give the order of a statement's calls, so that of their code is taken. */
static uint32_t child_take_next(struct connector *connector, const struct automaton_node *node)
{
	uint32_t next = MAP_NONE;

	for (uint32_t i = node->first_child; i != MAP_NONE;
	     i = instance_at(connector->automaton, i)->next_sibling)
		if (!connector->after_call[i] &&
		    (next == MAP_NONE ||
		     instance_at(connector->automaton, i)->first_event + 1 <=
			     instance_at(connector->automaton, next)->first_event + 1))
			next = i;
	return next;
}

static void node_add_states(struct connector *connector, uint32_t index)
{
	struct automaton_node *node = node_at(connector->automaton, index);

	node->before = node->after_code = node->last = state_add(
		connector, index, node->syntax->start.line ? STATE_BETWEEN : STATE_INSIDE, 0);
	if (!node->syntax->start.line)
		return;
	node->last = state_add(connector, index, STATE_BEGUN, 0);
	arc_add(connector, node->before, node->last);
	for (;;) {
		uint32_t child = child_take_next(connector, node);
		uint32_t event = child == MAP_NONE
					 ? MAP_NONE
					 : instance_at(connector->automaton, child)->first_event;

		if (node->after_code == node->before &&
		    (child == MAP_NONE || (event != MAP_NONE && event > node->first_call_event))) {
			node->after_code = node->last =
				state_add(connector, index, STATE_INSIDE, 0);
			arc_add(connector, node->last - 1, node->last);
		}
		if (child == MAP_NONE)
			return;
		connector->after_call[child] = node->last =
			state_add(connector, index, STATE_INSIDE, 0);
	}
}

static void call_connect(struct connector *connector, uint32_t index, bool is_threaded)
{
	const struct automaton *automaton = connector->automaton;
	const struct instance *instance = instance_at(automaton, index);
	const struct automaton_node *caller = node_at(automaton, instance->caller);
	uint32_t entry = instance_state(automaton, instance, SYNTAX_ENTRY_NODE);
	uint32_t exit = instance_state(automaton, instance, instance->function->graph->exit);
	uint32_t after = connector->after_call[index], in_text = 0, inlined = 0;

	arc_add(connector, after - 1, entry);
	if (is_threaded)
		detour_add(connector, exit, after,
			   caller->syntax->kind == SYNTAX_RETURN ? 0 : COST_FORGET_RESULT);
	else
		arc_add(connector, exit, after);
	node_find_call(automaton, caller, instance->name, &in_text);
	for (uint32_t i = caller->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling)
		inlined += instance_at(automaton, i)->function == instance->function;
	if (instance->is_called_too || caller->syntax->kind == SYNTAX_LOOP_NEXT ||
	    instance->call->is_conditional || inlined > in_text ||
	    (in_text > 1 && caller->syntax->flags & SYNTAX_SHORT_CIRCUITS))
		arc_add(connector, after - 1, after);
	else if (instance->call->is_argument || caller->syntax->flags & SYNTAX_PROPAGATES)
		detour_add(connector, after - 1, after, COST_SKIP_INLINED_ARGUMENT);
	if (in_text > inlined || instance->call->is_argument)
		detour_add(connector, after, entry, in_text > inlined ? 0 : COST_REPEATED);
}

static const struct syntax_edge *syntax_edge_at(const struct statement_graph *graph, uint32_t index)
{
	return &g_array_index(graph->edges, struct syntax_edge, index);
}

static enum state_role outcome_role(const struct automaton_node *decider,
				    const struct syntax_edge *edge)
{
	if (decider->syntax->kind != SYNTAX_CONDITION)
		return STATE_OUTCOME;
	return edge->kind == SYNTAX_EDGE_TRUE	 ? STATE_TRUE
	       : edge->kind == SYNTAX_EDGE_FALSE ? STATE_FALSE
						 : STATE_OUTCOME;
}

/* A test of an inlined function's result, and the states of its outcomes: false, then true. */
struct threaded_test {
	struct result_test test;
	uint32_t outcomes[2];
};

/* Finds the test that the instance's result goes straight to, perhaps by way of other returns. */
static bool threaded_test_find(const struct automaton *automaton, const struct instance *instance,
			       struct threaded_test *found)
{
	while (instance->caller != MAP_NONE) {
		const struct automaton_node *caller = node_at(automaton, instance->caller);

		if (instance->is_called_too || instance->calls_tail ||
		    instance->function->suspends || instance->call->is_argument ||
		    caller->has_macro)
			return false;
		if (result_test_read(automaton, instance, &found->test)) {
			caller = node_at(automaton, found->test.condition);
			span_each (outcome, caller->outcomes)
				found->outcomes[state_at(automaton, outcome)->role == STATE_TRUE] =
					outcome;
			return caller->outcomes.count == 2;
		}
		if (!node_returns_call(automaton, caller, instance))
			return false;
		instance = instance_at(automaton, caller->instance);
	}
	return false;
}

/* Puts another way to begin the node before the state, and gives its first. */
static uint32_t node_copy(struct connector *connector, uint32_t node, uint32_t state)
{
	uint32_t before = state_add(connector, node, STATE_BETWEEN, 0);

	arc_add(connector, before, state_add(connector, node, STATE_BEGUN, 0));
	arc_add(connector, before + 1, state);
	return before;
}

/* Does so for each closing brace that the instance's result passes. */
static uint32_t braces_copy(struct connector *connector, const struct instance *instance,
			    uint32_t state)
{
	const struct automaton *automaton = connector->automaton;
	const struct automaton_node *caller = node_at(automaton, instance->caller);

	if (caller->syntax->kind == SYNTAX_RETURN)
		state = braces_copy(connector, instance_at(automaton, caller->instance), state);
	return node_copy(connector, instance->first_node + instance->function->graph->closing_brace,
			 state);
}

/*
 * A compiler sends each `return` of a constant straight to the outcome that it gives the caller's
 * test, and so do these arcs. The ordinary way, which forgets the result, then has a cost.
 */
static bool returns_thread(struct connector *connector, uint32_t index)
{
	const struct automaton *automaton = connector->automaton;
	const struct instance *instance = instance_at(automaton, index);
	const struct automaton_node *first = node_at(automaton, instance->first_node),
				    *end = first + instance->function->graph->nodes->len;
	struct threaded_test threaded;
	struct value_range result;
	bool has_constant = false;

	if (!threaded_test_find(automaton, instance, &threaded))
		return false;
	for (const struct automaton_node *node = first; node < end; node++)
		has_constant |=
			node_read_result(automaton, node, &result) ||
			(node->syntax->kind == SYNTAX_RETURN && node->first_child != MAP_NONE);
	for (int value = false; has_constant && value <= true; value++) {
		uint32_t target = threaded.outcomes[value];

		if (threaded.test.statement != MAP_NONE)
			target = node_copy(connector, threaded.test.statement, target);
		target = braces_copy(connector, instance, target);

		for (const struct automaton_node *node = first; node < end; node++)
			if (node->syntax->kind == SYNTAX_RETURN &&
			    !connector->is_threaded[instance->first_node + (node - first)] &&
			    (!node_read_result(automaton, node, &result) ||
			     result_test_allows(&threaded.test, result, value)))
				arc_add(connector, first[node->syntax->finish].last, target);
			else if (connector->hidden_returns[instance->first_node + (node - first)])
				arc_add(connector,
					connector->hidden_returns[instance->first_node +
								  (node - first)],
					target);
	}
	connector->is_threaded[instance->caller] |= has_constant;
	return has_constant;
}

/* Whether the node is one use of a macro that ends in a jump, and so has only hidden ways on. */
static bool node_always_jumps(const struct automaton *automaton, const struct automaton_node *node)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	const struct source_token *name =
		statement_graph_token(function->graph, node->syntax->tokens.first);

	if (!node->has_macro || node->syntax->kind != SYNTAX_STATEMENT ||
	    node_has_inner(automaton, node) ||
	    macro_role_of(&function->macros, name) != MACRO_ROLE_JUMP)
		return false;

	const struct source_token *after =
		token_equals(name + 1, "(") ? token_skip(name + 1) : name + 1;

	return after + token_equals(after, ";") == name + node->syntax->tokens.count;
}

/* An exception leaves by no edge of the machine code, so a handler is entered from nowhere. */
static void edges_connect(struct connector *connector, uint32_t index)
{
	struct automaton *automaton = connector->automaton;
	struct automaton_node *node = node_at(automaton, index);
	const struct instance *instance = instance_at(automaton, node->instance);
	const struct statement_graph *graph = instance->function->graph;
	const struct automaton_node *decider = node_at(automaton, node->decides_for);
	bool decides = instance->first_node + node->syntax->finish == index &&
		       (node_is_decision(decider) || node_is_decision(node));

	node->outcomes.first = automaton->states->len;
	if (node_always_jumps(automaton, node))
		return;
	span_each (i, node->syntax->edges) {
		const struct syntax_edge *edge = syntax_edge_at(graph, i);
		uint32_t from = node->last, to = instance_state(automaton, instance, edge->to);

		if (edge->kind == SYNTAX_EDGE_EXCEPTION) {
			if (edge->to != graph->exit && !node->syntax->start.line)
				arc_add(connector, STATE_UNKNOWN, to);
			continue;
		}
		if (decides) {
			from = state_add(connector, index, outcome_role(decider, edge), 0);
			arc_add(connector, node->last, from);
			node->outcomes.count++;
		}
		arc_add(connector, from, to);
	}
}

/* A state that leads to wherever a `goto` can. */
static uint32_t labels_add(struct connector *connector, const struct instance *instance)
{
	const struct statement_graph *graph = instance->function->graph;
	uint32_t labels = state_add(connector, MAP_NONE, STATE_BETWEEN, 0);

	for (uint32_t i = 0; i < graph->nodes->len; i++)
		if (statement_graph_node(graph, i)->kind == SYNTAX_LABEL)
			arc_add(connector, labels,
				instance_state(connector->automaton, instance, i));
	return labels;
}

#define ANY_JUMP (MACRO_RETURNS | MACRO_GOTOS | MACRO_BREAKS | MACRO_CONTINUES)

/* Whether the node calls a name that is neither a function nor a macro that can be read. */
static bool node_has_unknown_macro(const struct automaton *automaton,
				   const struct automaton_node *node)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;

	for (uint32_t i = 0; i < node->syntax->calls.count; i++) {
		const struct source_token *name = statement_graph_token(
			function->graph,
			statement_graph_call(function->graph, node->syntax->calls.first + i)->name);

		if ((i >= 32 || !(node->matched_calls >> i & 1)) &&
		    !macro_jumps(&function->macros, name->text, name->length))
			return true;
	}
	return false;
}

/* The jumps that the node's text may hide, as a mask of enum macro_jump, and what each costs. */
static unsigned int node_hidden_jumps(const struct automaton *automaton,
				      const struct automaton_node *node, uint8_t *cost)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	const struct syntax_node *syntax = node->syntax;
	bool is_jump = syntax->kind == SYNTAX_RETURN || syntax->kind == SYNTAX_JUMP;

	*cost = 0;
	if (syntax->flags & SYNTAX_JUMPS_UNSEEN)
		return ANY_JUMP;
	if (!node->has_macro || is_jump || node_has_inner(automaton, node))
		return 0;

	unsigned int jumps = ANY_JUMP & macro_jumps_in(&function->macros,
						       statement_graph_token(function->graph,
									     syntax->tokens.first),
						       syntax->tokens.count);

	if (jumps || node_is_decision(node) || !node_has_unknown_macro(automaton, node))
		return jumps;
	*cost = node->evidence & HAS_OWN_BRANCH ? COST_MACRO_BRANCHES_AWAY : COST_MACRO_JUMPS_AWAY;
	return ANY_JUMP;
}

/* `*labels` is the function's labels_add(), or MAP_NONE until one is needed. */
static void macro_connect(struct connector *connector, uint32_t index, uint32_t *labels)
{
	const struct automaton *automaton = connector->automaton;
	struct automaton_node *node = node_at(automaton, index);
	const struct instance *instance = instance_at(automaton, node->instance);
	uint8_t cost;
	unsigned int jumps = node_hidden_jumps(automaton, node, &cost);

	if (!jumps)
		return;

	uint32_t jump = state_add(connector, index, STATE_HIDDEN_JUMP, cost);

	node->may_jump = cost < COST_MACRO_JUMPS_AWAY;
	arc_add(connector, node->last, jump);
	connector->hidden_returns[index] = jumps & MACRO_RETURNS ? jump : 0;
	if (jumps & MACRO_RETURNS)
		arc_add(connector, jump,
			instance_state(automaton, instance,
				       instance->function->graph->closing_brace));
	if (jumps & MACRO_GOTOS && *labels == MAP_NONE)
		*labels = labels_add(connector, instance);
	if (jumps & MACRO_GOTOS)
		arc_add(connector, jump, *labels);
	if (jumps & MACRO_BREAKS && node->syntax->break_to != MAP_NONE)
		arc_add(connector, jump,
			instance_state(automaton, instance, node->syntax->break_to));
	if (jumps & MACRO_CONTINUES && node->syntax->continue_to != MAP_NONE)
		arc_add(connector, jump,
			instance_state(automaton, instance, node->syntax->continue_to));
}

/*
 * A call of the function itself may have become a jump to its start. Only the last of several in a
 * row can, and the `return` after it is then passed too.
 */
static void tail_recursion_connect(struct connector *connector, const struct automaton_node *node)
{
	const struct automaton *automaton = connector->automaton;
	const struct instance *instance = instance_at(automaton, node->instance);

	if (!node->has_unseen_call || !node_find_call(automaton, node, instance->name, NULL))
		return;
	if (node->syntax->edges.count == 1) {
		const struct syntax_edge *edge =
			&g_array_index(instance->function->graph->edges, struct syntax_edge,
				       node->syntax->edges.first);
		const struct automaton_node *next = node_in(automaton, node, edge->to);

		if (next->syntax->kind == SYNTAX_STATEMENT &&
		    node_find_call(automaton, next, instance->name, NULL))
			return;
		if (next->syntax->kind == SYNTAX_RETURN && node->syntax->kind == SYNTAX_STATEMENT &&
		    !next->syntax->calls.count)
			node = next;
	}
	detour_add(connector, node->last, node_at(automaton, instance->first_node)->before,
		   COST_TAIL_RECURSION);
}

/* Adds the ways that the text does not show: those of macros, suspensions and tail recursion. */
static void hidden_ways_connect(struct connector *connector, const struct instance *instance)
{
	const struct automaton *automaton = connector->automaton;
	const struct statement_graph *graph = instance->function->graph;
	const struct automaton_node *entry = node_at(automaton, instance->first_node);
	uint32_t exit = instance_state(automaton, instance, graph->exit), labels = MAP_NONE;

	if (instance->function->suspends)
		arc_add(connector, entry->last, exit);
	for (uint32_t i = 1; i < graph->nodes->len; i++) {
		const struct automaton_node *node = entry + i;

		macro_connect(connector, instance->first_node + i, &labels);
		if (node->syntax->flags & SYNTAX_SUSPENDS) {
			arc_add(connector, entry->last, node->last);
			arc_add(connector, node->last, exit);
		}
		tail_recursion_connect(connector, node);
	}
}

void automaton_connect(struct automaton *automaton)
{
	g_autoptr(GArray) arcs = array_new(struct arc);
	g_autofree uint32_t *after_call = g_new0(uint32_t, automaton->instances->len);
	g_autofree uint32_t *hidden_returns = g_new0(uint32_t, automaton->nodes->len);
	g_autofree bool *is_threaded = g_new0(bool, automaton->nodes->len);
	struct connector connector = { .automaton = automaton,
				       .arcs = arcs,
				       .after_call = after_call,
				       .hidden_returns = hidden_returns,
				       .is_threaded = is_threaded };
	const struct instance *root = instance_at(automaton, 0);

	state_add(&connector, MAP_NONE, STATE_BETWEEN, 0);
	state_add(&connector, MAP_NONE, STATE_BETWEEN, COST_IMPOSSIBLE);
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		node_add_states(&connector, i);
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		edges_connect(&connector, i);
	for (uint32_t i = automaton->instances->len; i-- > 0;) {
		hidden_ways_connect(&connector, instance_at(automaton, i));
		if (i > 0)
			call_connect(&connector, i, returns_thread(&connector, i));
	}
	arc_add(&connector, STATE_OUTSIDE, instance_state(automaton, root, SYNTAX_ENTRY_NODE));
	arc_add(&connector, STATE_OUTSIDE, STATE_UNKNOWN);
	automaton->start =
		function_info_scope_is_split_tail(automaton->code->debuginfo, root->scope)
			? STATE_UNKNOWN
			: STATE_OUTSIDE;
	automaton->end = instance_state(automaton, root, root->function->graph->exit);
	if (root->scope) {
		detour_add(&connector, automaton->end, STATE_OUTSIDE,
			   automaton->is_one_block ? 0 : COST_LEAVE_INLINED);
		automaton->end = STATE_OUTSIDE;
	}
	digraph_init(&automaton->flow, automaton->states->len, arcs, STATE_OUTSIDE);
}
