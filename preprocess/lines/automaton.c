#include "preprocess/lines/automaton.h"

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

static bool call_has_name(const struct statement_graph *graph, uint32_t call, const char *name)
{
	return token_equals(statement_graph_token(graph, statement_graph_call(graph, call)->name),
			    name);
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
		found = found ?: statement_graph_call(graph, i);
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
	return tokens_equal(names[0], names[1]);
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
		if (!tokens_equal(&x[i], &y[i]))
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

		if (token->kind == TOKEN_IDENTIFIER && !token_is_in_capitals(token))
			return false;
	}
	return true;
}

bool loop_test_has_no_branch(const struct automaton *automaton, const struct automaton_node *node)
{
	return node->facts->traits & NODE_TESTS_LOOP &&
	       !(node->evidence & (HAS_BRANCH | USES_BRANCH)) && !node_is_constant(automaton, node);
}

bool node_is_configured_out(const struct automaton *automaton, const struct automaton_node *node)
{
	for (const struct automaton_node *inner = node; inner->syntax->guard != MAP_NONE;) {
		const struct automaton_node *guard = node_in(automaton, node, inner->syntax->guard);

		if (guard >= inner)
			break;
		for (const struct automaton_node *part = guard;
		     part <= node_in(automaton, node, guard->facts->last_inner); part++)
			if (node_is_constant(automaton, part))
				return true;
		inner = guard;
	}
	return false;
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
	       (node->syntax->calls.count <= (node->key_call || node->first_child != MAP_NONE) ||
		(node->first_child == MAP_NONE && !(node->evidence & (HAS_CALL | HAS_BRANCH))));
}

/* What a jump has of its own may have been hoisted above the test that leads to it. */
static bool node_awaits_code(const struct automaton_node *node)
{
	return node->evidence & HAS_SPECULATED
		       ? node->evidence & (HAS_MARKER | HAS_CALL | HAS_BRANCH)
		       : node->evidence & HAS_EVIDENCE;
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
			       (node_awaits_code(node) || node->syntax->calls.count ||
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
