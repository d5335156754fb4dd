#include "preprocess/lines/vanished_calls.h"

#include <dwarf.h>

#include "preprocess/lines/attribution.h"

/* A function with more is not small. */
#define MAX_NODES 32
/* The most functions that one statement is taken to have lost, with those that they call. */
#define MAX_CALLEES 16

struct callee_search {
	const struct automaton *automaton;
	struct parsed_functions *functions;
	GPtrArray *found;
};

static bool graph_has_loop(const struct statement_graph *graph)
{
	array_each (struct syntax_node, node, graph->nodes)
		if (node->kind == SYNTAX_LOOP)
			return true;
	return false;
}

static bool function_may_vanish(const struct callee_search *search,
				const struct parsed_function *function)
{
	const struct function_info *debuginfo = function->debuginfo;
	const struct statement_graph *graph =
		parsed_functions_get(search->functions, debuginfo, function->scope)->graph;

	return graph && graph->nodes->len <= MAX_NODES && !graph_has_loop(graph) &&
	       debuginfo->object == search->automaton->code->debuginfo->object &&
	       !dwarf_hasattr_integrate(&function_info_scope(debuginfo, function->scope)->die,
					DW_AT_virtuality);
}

static void name_search(const struct callee_search *search, const char *name, bool must_be_inlined)
{
	const GPtrArray *named = parsed_functions_named(search->functions, name);

	if (!named || g_hash_table_contains(search->automaton->code->callees, name))
		return;
	for (guint i = 0; i < named->len && search->found->len < MAX_CALLEES; i++) {
		struct parsed_function *function = named->pdata[i];

		if ((function->is_inlined || !must_be_inlined) &&
		    !g_ptr_array_find(search->found, function, NULL) &&
		    function_may_vanish(search, function))
			g_ptr_array_add(search->found, function);
	}
}

/* The text does not say which operators are overloaded, so any that is inlined elsewhere may be. */
static void operators_find(const struct callee_search *search, const struct statement_graph *graph,
			   const struct syntax_node *node)
{
	span_each (i, node->tokens) {
		const struct source_token *token = statement_graph_token(graph, i);

		if (token_is_one_of(token, "! == != * -> ++ --")) {
			g_autofree char *name =
				g_strdup_printf("operator%.*s", (int)token->length, token->text);

			name_search(search, name, true);
		}
	}
}

/* `matched` has a bit for each of the node's calls that the code shows. */
static void callees_find(const struct callee_search *search, const struct statement_graph *graph,
			 const struct syntax_node *node, uint32_t matched)
{
	for (uint32_t i = 0; i < MIN(node->calls.count, 32); i++) {
		const struct syntax_call *call =
			&g_array_index(graph->calls, struct syntax_call, node->calls.first + i);
		const struct source_token *token = statement_graph_token(graph, call->name);

		if ((!i && node->kind == SYNTAX_INITIALIZER) || matched >> i & 1 ||
		    call->is_macro || (call->is_member && graph->language == LANGUAGE_C))
			continue;

		g_autofree char *name = g_strndup(token->text, token->length);

		name_search(search, name, false);
	}
}

/* The functions that a reported statement may have called without a trace. */
static GPtrArray *statement_callees(const struct automaton *automaton,
				    struct parsed_functions *functions, uint32_t index)
{
	struct callee_search search = { .automaton = automaton,
					.functions = functions,
					.found = g_ptr_array_new() };
	const struct automaton_node *node = node_at(automaton, index);
	uint32_t last =
		instance_at(automaton, node->instance)->first_node + node->facts->last_inner;

	for (const struct automaton_node *inner = node;
	     inner <= node_at(automaton, MAX(last, index)); inner++)
		if (inner->has_unseen_call && !inner->has_indirect_call)
			callees_find(&search, node_graph(automaton, inner), inner->syntax,
				     inner->matched_calls);
	if (node_graph(automaton, node)->language == LANGUAGE_CXX &&
	    node->syntax->kind != SYNTAX_ENTRY)
		operators_find(&search, node_graph(automaton, node), node->syntax);
	for (guint i = 0; i < search.found->len; i++) {
		const struct statement_graph *graph =
			((const struct parsed_function *)search.found->pdata[i])->graph;

		array_each (struct syntax_node, called, graph->nodes)
			if (called->guard == MAP_NONE)
				callees_find(&search, graph, called, 0);
	}
	return search.found;
}

static void callee_place(GArray *placements, struct placement placement,
			 const struct parsed_function *callee)
{
	placement.callee = callee;
	for (uint32_t i = 0; i < callee->graph->nodes->len; i++) {
		const struct node_facts *facts = &callee->facts[i];

		if (!(facts->traits & NODE_REPORTED) ||
		    statement_graph_node(callee->graph, i)->guard != MAP_NONE)
			continue;
		placement.place = (struct place){ .file = callee->file,
						  .line = facts->position.line,
						  .column = facts->position.column,
						  .scope = placement.call.scope };
		placement.last_line = facts->last_line;
		placement.flags =
			STATEMENT_DOUBTFUL | (i == SYNTAX_ENTRY_NODE ? STATEMENT_ENTERS : 0);
		array_append(placements, &placement);
	}
}

static struct placement call_placement(const struct automaton *automaton,
				       const struct passage *passage)
{
	const struct automaton_node *node =
		node_at(automaton, state_at(automaton, passage->state)->node);
	const struct instance *instance = instance_at(automaton, node->instance);
	const struct flowgraph *graph = automaton->code->graph;
	g_autofree char *reason = g_strdup_printf(
		"the compiler may have inlined its function on line %u of %s, leaving no trace",
		node->facts->position.line, instance->name);

	return (struct placement){ .call = { .file = instance->function->file,
					     .line = node->facts->position.line,
					     .column = node->facts->position.column,
					     .scope = instance->scope },
				   .address =
					   observed_block(automaton->code, passage->block)->address,
				   .view = NO_VIEW,
				   .block = graph->blocks.first + passage->block,
				   .edge = passage->edge,
				   .via = MAP_NONE,
				   .reason = map_intern(graph->map, reason),
				   .rank = UINT32_MAX };
}

void vanished_calls_place(GArray *placements, const struct automaton *automaton,
			  const GArray *passages, struct parsed_functions *functions)
{
	g_autoptr(GHashTable) by_node =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

	array_each (const struct passage, passage, passages) {
		const struct automaton_state *state = state_at(automaton, passage->state);

		if (state->role != STATE_BEGUN)
			continue;

		GPtrArray *callees = g_hash_table_lookup(by_node, GUINT_TO_POINTER(state->node));

		if (!callees)
			g_hash_table_insert(
				by_node, GUINT_TO_POINTER(state->node),
				callees = statement_callees(automaton, functions, state->node));
		for (guint i = 0; i < callees->len; i++)
			callee_place(placements, call_placement(automaton, passage),
				     callees->pdata[i]);
	}
}
