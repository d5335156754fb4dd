#include "preprocess/lines/automaton.h"

#include "preprocess/lines/costs.h"

static uint32_t instance_add(struct automaton *automaton, uint32_t scope,
			     const struct parsed_function *function, const char *name)
{
	uint32_t first = automaton->nodes->len;
	uint32_t index = array_add(
		struct instance, automaton->instances, .function = function, .name = name,
		.scope = scope, .first_node = first, .caller = MAP_NONE, .next_sibling = MAP_NONE,
		.first_event = MAP_NONE,
		.has_markers = function_info_scope_has_markers(automaton->code->debuginfo, scope));

	g_array_set_size(automaton->nodes, first + function->graph->nodes->len);
	for (uint32_t i = 0; i < function->graph->nodes->len; i++)
		*node_at(automaton, first + i) =
			(struct automaton_node){ .syntax = statement_graph_node(function->graph, i),
						 .facts = &function->facts[i],
						 .instance = index,
						 .first_child = MAP_NONE,
						 .decides_for = first + i,
						 .combined_with = first + i,
						 .first_call_event = MAP_NONE };
	for (uint32_t i = 0; i < function->graph->nodes->len; i++)
		if (node_at(automaton, first + i)->syntax->finish != i)
			node_at(automaton, first + node_at(automaton, first + i)->syntax->finish)
				->decides_for = first + i;
	return index;
}

static void scope_assign(struct automaton *automaton, uint32_t scope, uint32_t instance)
{
	g_hash_table_insert(automaton->instance_of, GUINT_TO_POINTER(scope),
			    GUINT_TO_POINTER(instance + 1));
}

static const char *scope_name(const struct observed_code *code, uint32_t scope)
{
	return observed_code_short_name(
		code, dwarf_diename(&function_info_scope(code->debuginfo, scope)->die) ?: "");
}

void automaton_init(struct automaton *automaton, const struct observed_code *code, uint32_t scope,
		    const struct parsed_function *function)
{
	*automaton = (struct automaton){ .code = code,
					 .instances = array_new(struct instance),
					 .nodes = array_new(struct automaton_node),
					 .states = array_new(struct automaton_state),
					 .instance_of = g_hash_table_new(NULL, NULL) };
	scope_assign(automaton, scope,
		     instance_add(automaton, scope, function, scope_name(code, scope)));
}

void automaton_clear(struct automaton *automaton)
{
	g_array_unref(automaton->instances);
	g_array_unref(automaton->nodes);
	g_array_unref(automaton->states);
	g_hash_table_unref(automaton->instance_of);
	digraph_clear(&automaton->flow);
	digraph_clear(&automaton->backflow);
}

static const struct syntax_call *call_at(const struct statement_graph *graph, uint32_t index)
{
	return &g_array_index(graph->calls, struct syntax_call, index);
}

static bool call_has_name(const struct statement_graph *graph, uint32_t call, const char *name)
{
	return token_equals(statement_graph_token(graph, call_at(graph, call)->name), name);
}

const struct syntax_call *node_find_call(const struct automaton *automaton,
					 const struct automaton_node *node, const char *name,
					 uint32_t *count)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	const struct syntax_call *found = NULL;

	span_each (i, node->syntax->calls) {
		if (!name || !call_has_name(graph, i, name))
			continue;
		found = found ?: call_at(graph, i);
		if (count)
			++*count;
	}
	return found;
}

bool nodes_call_same_name(const struct automaton *automaton, const struct automaton_node *a,
			  const struct automaton_node *b)
{
	const struct source_token *names[2];

	for (int i = 0; i < 2; i++) {
		const struct automaton_node *node = i ? a : b;
		const struct statement_graph *graph = node_graph(automaton, node);

		if (!node->syntax->calls.count)
			return false;
		names[i] =
			statement_graph_token(graph, g_array_index(graph->calls, struct syntax_call,
								   node->syntax->calls.first)
							     .name);
	}
	return names[0]->length == names[1]->length &&
	       memcmp(names[0]->text, names[1]->text, names[0]->length) == 0;
}

bool nodes_assign_same(const struct automaton *automaton, const struct automaton_node *a,
		       const struct automaton_node *b)
{
	const struct source_token *x =
		statement_graph_token(node_graph(automaton, a), a->syntax->tokens.first);
	const struct source_token *y =
		statement_graph_token(node_graph(automaton, b), b->syntax->tokens.first);

	if (a->syntax->kind != SYNTAX_STATEMENT || b->syntax->kind != SYNTAX_STATEMENT)
		return false;
	for (uint32_t i = 0; i < MIN(a->syntax->tokens.count, b->syntax->tokens.count); i++) {
		if (x[i].length != y[i].length || memcmp(x[i].text, y[i].text, x[i].length) != 0)
			return false;
		if (token_equals(&x[i], "="))
			return true;
	}
	return false;
}

void node_match_calls(const struct automaton *automaton, struct automaton_node *node,
		      const char *name)
{
	for (uint32_t i = 0; i < MIN(node->syntax->calls.count, 32); i++)
		if (call_has_name(node_graph(automaton, node), node->syntax->calls.first + i, name))
			node->matched_calls |= 1U << i;
}

/* The instance that an earlier copy of the same call made, or MAP_NONE. */
static uint32_t sibling_find(const struct automaton *automaton, const struct automaton_node *caller,
			     const struct place *call, const struct parsed_function *function)
{
	for (uint32_t i = caller->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling) {
		const struct instance *sibling = instance_at(automaton, i);
		const struct place *other =
			&function_info_scope(automaton->code->debuginfo, sibling->scope)->call;

		if (sibling->function == function && other->line == call->line &&
		    other->column == call->column)
			return i;
	}
	return MAP_NONE;
}

bool automaton_splice(struct automaton *automaton, uint32_t scope,
		      const struct parsed_function *function)
{
	const struct place *call = &function_info_scope(automaton->code->debuginfo, scope)->call;
	struct instance parent =
		*instance_at(automaton, automaton_instance_of(automaton, call->scope));
	struct node_range range = parsed_function_find(parent.function, call);
	const char *name = scope_name(automaton->code, scope);

	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++) {
		uint32_t caller = parent.first_node + i;
		const struct syntax_call *text =
			node_find_call(automaton, node_at(automaton, caller), name, NULL);

		if (!text)
			continue;

		uint32_t index =
			sibling_find(automaton, node_at(automaton, caller), call, function);

		if (index == MAP_NONE) {
			index = instance_add(automaton, scope, function, name);
			instance_at(automaton, index)->caller = caller;
			instance_at(automaton, index)->call = text;
			instance_at(automaton, index)->next_sibling =
				node_at(automaton, caller)->first_child;
			node_at(automaton, caller)->first_child = index;
		}
		scope_assign(automaton, scope, index);
		return true;
	}
	return false;
}

bool node_has_inner(const struct automaton *automaton, const struct automaton_node *node)
{
	return node->facts !=
	       &instance_at(automaton, node->instance)->function->facts[node->facts->last_inner];
}

uint32_t node_test(const struct automaton *automaton, uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);

	if (node->syntax->kind != SYNTAX_CONDITION || node->syntax->parent == MAP_NONE)
		return index;
	return instance_at(automaton, node->instance)->first_node + node->syntax->parent;
}

bool nodes_share_branches(const struct automaton *automaton, uint32_t a, uint32_t b)
{
	return node_at(automaton, node_test(automaton, a))->combined_with ==
	       node_at(automaton, node_test(automaton, b))->combined_with;
}

bool node_is_decision(const struct automaton_node *node)
{
	return node->syntax->kind == SYNTAX_CONDITION || node->syntax->kind == SYNTAX_SWITCH ||
	       node->syntax->kind == SYNTAX_LOOP_NEXT || node->syntax->on_true != MAP_NONE ||
	       node->syntax->flags & SYNTAX_PROPAGATES;
}

static bool token_has_lower_case(const struct source_token *token)
{
	for (uint32_t i = 0; i < token->length; i++)
		if (g_ascii_islower(token->text[i]))
			return true;
	return false;
}

bool node_is_constant(const struct automaton *automaton, const struct automaton_node *node)
{
	if (node->syntax->flags & SYNTAX_CONSTANT)
		return true;
	if (node->syntax->kind != SYNTAX_CONDITION || node->facts->traits & NODE_HAS_CODE ||
	    node->evidence & (HAS_CODE | HAS_BRANCH | USES_BRANCH))
		return false;
	span_each (i, node->syntax->tokens) {
		const struct source_token *token =
			statement_graph_token(node_graph(automaton, node), i);

		if (token->kind == TOKEN_IDENTIFIER && token_has_lower_case(token))
			return false;
	}
	return true;
}

struct connector {
	struct automaton *automaton;
	GArray *arcs;
	uint32_t *after_call; /* by instance: its caller's state once it has returned */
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

static void call_connect(struct connector *connector, uint32_t index)
{
	const struct automaton *automaton = connector->automaton;
	const struct instance *instance = instance_at(automaton, index);
	const struct automaton_node *caller = node_at(automaton, instance->caller);
	uint32_t entry = instance_state(automaton, instance, SYNTAX_ENTRY_NODE);
	uint32_t after = connector->after_call[index], in_text = 0, inlined = 0;

	arc_add(connector, after - 1, entry);
	arc_add(connector, instance_state(automaton, instance, instance->function->graph->exit),
		after);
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
			call_at(function->graph, node->syntax->calls.first + i)->name);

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
		if (node->has_unseen_call && node_find_call(automaton, node, instance->name, NULL))
			detour_add(connector, node->last, entry->before, COST_TAIL_RECURSION);
	}
}

void automaton_connect(struct automaton *automaton)
{
	g_autoptr(GArray) arcs = array_new(struct arc);
	g_autofree uint32_t *after_call = g_new0(uint32_t, automaton->instances->len);
	struct connector connector = { automaton, arcs, after_call };
	const struct instance *root = instance_at(automaton, 0);

	state_add(&connector, MAP_NONE, STATE_BETWEEN, 0);
	state_add(&connector, MAP_NONE, STATE_BETWEEN, COST_IMPOSSIBLE);
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		node_add_states(&connector, i);
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		edges_connect(&connector, i);
	for (uint32_t i = 0; i < automaton->instances->len; i++) {
		if (i > 0)
			call_connect(&connector, i);
		hidden_ways_connect(&connector, instance_at(automaton, i));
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

/* A coroutine, or a function whose tail was split off, has only some of its code in each part. */
static bool node_is_in_other_part(const struct automaton *automaton,
				  const struct automaton_node *node)
{
	const struct instance *instance = instance_at(automaton, node->instance);

	if (node->evidence & HAS_EVIDENCE || node->first_child != MAP_NONE ||
	    node->syntax->kind == SYNTAX_CLOSING_BRACE || node->syntax->kind == SYNTAX_ENTRY)
		return false;
	return (instance->calls_tail && node->facts->traits & NODE_IN_SPLIT_TAIL) ||
	       (instance->function->suspends && node->facts->traits & NODE_HAS_CODE);
}

static bool node_calls_known_function(const struct automaton *automaton,
				      const struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);

	span_each (i, node->syntax->calls) {
		const struct source_token *token =
			statement_graph_token(graph, call_at(graph, i)->name);
		g_autofree char *name = g_strndup(token->text, token->length);

		if (!call_at(graph, i)->is_conditional && !call_at(graph, i)->is_argument &&
		    g_hash_table_contains(automaton->code->callees, name))
			return true;
	}
	return false;
}

static uint8_t node_code_cost(const struct automaton *automaton, const struct automaton_node *node)
{
	if (node->syntax->kind == SYNTAX_ENTRY || node->syntax->kind == SYNTAX_CLOSING_BRACE ||
	    node->syntax->kind == SYNTAX_ARM || node->syntax->kind == SYNTAX_DECLARATION ||
	    node->syntax->kind == SYNTAX_LOOP_NEXT || node_has_inner(automaton, node))
		return 0;
	if (node->key_call || node->evidence & USES_NAMED_CALL)
		return COST_SKIP_CALL;
	if (node->evidence & HAS_CALL && node->syntax->calls.count)
		return node->evidence & HAS_BRANCH ? COST_SKIP_VANISHED_CALL : COST_SKIP_CALL;
	if (!(node->evidence & (HAS_CODE | HAS_SPECULATED)) && node->has_unseen_call &&
	    node_calls_known_function(automaton, node))
		return COST_SKIP_VANISHED_CALL;
	if (node_is_decision(node))
		return 0;
	return node->evidence & USES_BRANCH ||
			       (node->evidence & (USES_CODE | HAS_SPECULATED)) == USES_CODE
		       ? COST_SKIP_CODE
		       : 0;
}

static bool cost_set(struct automaton *automaton, uint32_t state, uint8_t cost)
{
	bool changed = state_at(automaton, state)->cost != cost;

	state_at(automaton, state)->cost = cost;
	return changed;
}

/*
 * What has no code of its own anywhere costs nothing to pass. So a test that became a conditional
 * move favours neither arm.
 */
bool automaton_set_costs(struct automaton *automaton, bool aligned)
{
	bool changed = false;

	array_each (struct automaton_node, node, automaton->nodes) {
		const struct automaton_node *decider = node_at(automaton, node->decides_for);
		bool branches =
			(node->evidence | decider->evidence) & (aligned ? USES_BRANCH : HAS_BRANCH);

		span_each (outcome, node->outcomes)
			changed |= cost_set(automaton, outcome,
					    branches && !(decider->evidence & IS_MERGED)
						    ? COST_SKIP_BRANCH
						    : 0);
		if (node->before == node->last)
			continue;
		changed |= cost_set(automaton, node_begun(node),
				    node->evidence & HAS_MARKER		     ? COST_SKIP_MARKER
				    : node_is_in_other_part(automaton, node) ? COST_SKIP_OTHER_PART
									     : 0);
		changed |= cost_set(automaton, node->after_code, node_code_cost(automaton, node));
	}
	return changed;
}

const struct automaton_node *outcome_arm(const struct automaton *automaton, uint32_t state)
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

/* Whether the node has made all its calls by the time that it leaves its last state. */
static bool node_calls_are_known(const struct automaton_node *node)
{
	return !node->has_macro && !node->has_unseen_call &&
	       node->syntax->calls.count <= (node->key_call || node->first_child != MAP_NONE);
}

uint32_t state_forced_successor(const struct automaton *automaton, uint32_t state)
{
	const struct digraph *flow = &automaton->flow;
	const struct automaton_state *at = state_at(automaton, state);

	if (at->node == MAP_NONE || flow->next[state].count != 1)
		return MAP_NONE;

	uint32_t next = flow->neighbours[flow->next[state].first];
	const struct automaton_state *after = state_at(automaton, next);
	const struct automaton_node *node = node_at(automaton, at->node);

	if (after->node == MAP_NONE || after->cost || flow->order[next] <= flow->order[state] ||
	    (state == node->last && !node_calls_are_known(node)))
		return MAP_NONE;
	node = node_at(automaton, after->node);
	return after->role == STATE_BEGUN &&
			       (node->evidence & HAS_EVIDENCE || node->syntax->calls.count ||
				node_is_decision(node) || node->syntax->kind == SYNTAX_TEST ||
				(node->syntax->kind == SYNTAX_CLOSING_BRACE && !node->instance))
		       ? MAP_NONE
		       : next;
}

bool automaton_post_dominates(struct automaton *automaton, uint32_t later, uint32_t state)
{
	const struct digraph *flow = &automaton->flow;

	if (!automaton->backflow.count) {
		g_autoptr(GArray) arcs = array_new(struct arc);

		for (uint32_t from = 0; from < flow->count; from++)
			if (state_at(automaton, from)->role != STATE_HIDDEN_JUMP)
				span_each (i, flow->next[from])
					array_add(struct arc, arcs, flow->neighbours[i], from);
		digraph_init(&automaton->backflow, flow->count, arcs, automaton->end);
	}
	return digraph_dominates(&automaton->backflow, later, state);
}
