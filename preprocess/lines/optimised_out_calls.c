#include "preprocess/lines/optimised_out_calls.h"

#include <dwarf.h>

#include "debuginfo/index.h"
#include "preprocess/lines/attribution.h"

/* A function with more is not small. */
#define MAX_NODES 32
/* The most functions that one statement is taken to have lost, with those that they call. */
#define MAX_CALLEES 16
/* How many calls deep a function is searched for something that must leave code. */
#define MAX_CALL_DEPTH 6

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

static bool function_is_small(struct parsed_functions *functions,
			      const struct parsed_function *function)
{
	const struct statement_graph *graph =
		function->scope == MAP_NONE
			? function->graph
			: parsed_functions_get(functions, function->debuginfo, function->scope)
				  ->graph;

	return graph && graph->nodes->len <= MAX_NODES && !graph_has_loop(graph);
}

static bool function_may_vanish(const struct callee_search *search,
				const struct parsed_function *function)
{
	const struct function_info *debuginfo = function->debuginfo;

	return debuginfo->object == search->automaton->code->debuginfo->object &&
	       (function->scope == MAP_NONE ||
		(function_is_small(search->functions, function) &&
		 !dwarf_hasattr_integrate(&function_info_scope(debuginfo, function->scope)->die,
					  DW_AT_virtuality)));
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
		const struct parsed_function *callee = search.found->pdata[i];

		array_each (struct syntax_node, called, callee->graph->nodes)
			if (called->guard == MAP_NONE || callee->scope == MAP_NONE)
				callees_find(&search, callee->graph, called, 0);
	}
	return search.found;
}

/* `placement` has the flags.  */
static void callee_place(GArray *placements, struct placement placement,
			 const struct parsed_function *callee)
{
	uint32_t flags = placement.flags;

	placement.callee = callee;
	for (uint32_t i = 0; i < callee->graph->nodes->len; i++) {
		const struct node_facts *facts = &callee->facts[i];
		const struct syntax_node *node = statement_graph_node(callee->graph, i);

		placement.place.file = callee->file;
		placement.place.line = facts->position.line;
		placement.place.column = facts->position.column;
		placement.last_line = facts->last_line;
		placement.flags = flags | (i == SYNTAX_ENTRY_NODE ? STATEMENT_ENTERS : 0);
		placement.kind = PLACEMENT_STATEMENT;
		if (facts->traits & NODE_REPORTED)
			array_append(placements, &placement);
		while (node->kind == SYNTAX_CONDITION && placement.kind++ < PLACEMENT_FALSE)
			array_append(placements, &placement);
	}
}

/* Its code, and that of its calls, is in GCC's NAME.part.N, and this is the function's head. */
static bool node_is_split_off(const struct automaton *automaton, const struct automaton_node *node)
{
	return node->facts->traits & NODE_IN_SPLIT_TAIL && !(node->evidence & HAS_EVIDENCE) &&
	       !function_info_scope_is_split_tail(automaton->code->debuginfo,
						  instance_at(automaton, node->instance)->scope);
}

static struct placement call_placement(const struct automaton *automaton,
				       const struct state_visit *visit)
{
	const struct automaton_node *node =
		node_at(automaton, state_at(automaton, visit->state)->node);
	const struct instance *instance = instance_at(automaton, node->instance);
	const struct flowgraph *graph = automaton->code->graph;
	g_autofree char *reason = g_strdup_printf(
		"the compiler may have inlined its function on line %u of %s, leaving no trace",
		node->facts->position.line, instance->name);

	return (struct placement){ .place.scope = instance->scope,
				   .flags = STATEMENT_DOUBTFUL,
				   .call = { .file = instance->function->file,
					     .line = node->facts->position.line,
					     .column = node->facts->position.column,
					     .scope = instance->scope },
				   .address =
					   observed_block(automaton->code, visit->block)->address,
				   .view = NO_VIEW,
				   .block = graph->blocks.first + visit->block,
				   .edge = visit->edge,
				   .via = MAP_NONE,
				   .reason = map_intern(graph->map, reason),
				   .rank = UINT32_MAX };
}

void optimised_out_calls_place(GArray *placements, const struct automaton *automaton,
			       const GArray *visits, struct parsed_functions *functions)
{
	g_autoptr(GHashTable) by_node =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);

	array_each (const struct state_visit, visit, visits) {
		const struct automaton_state *state = state_at(automaton, visit->state);

		if (state->role != STATE_BEGUN ||
		    node_is_split_off(automaton, node_at(automaton, state->node)))
			continue;

		GPtrArray *callees = g_hash_table_lookup(by_node, GUINT_TO_POINTER(state->node));

		if (!callees)
			g_hash_table_insert(
				by_node, GUINT_TO_POINTER(state->node),
				callees = statement_callees(automaton, functions, state->node));
		for (guint i = 0; i < callees->len; i++)
			callee_place(placements, call_placement(automaton, visit),
				     callees->pdata[i]);
	}
}

/* Whether the program has functions of this name, and has none of them inlined anywhere. */
static bool name_is_never_inlined(struct index *index, const char *name)
{
	struct map_span rows = index_functions_keyed(index, name);

	span_each (row, rows) {
		struct map_span copies = index_function(index, row)->copies;

		if (!copies.count)
			return false;
		span_each (copy, copies)
			if (index_copy(index, copy)->distance)
				return false;
	}
	return rows.count;
}

static bool function_leaves_code(struct parsed_functions *functions,
				 const struct parsed_function *function, GHashTable *known,
				 int depth);

/* The text does not say which function of the name is called, so all must leave code. */
static bool call_leaves_code(struct parsed_functions *functions,
			     const struct parsed_function *caller, const struct syntax_call *call,
			     GHashTable *known, int depth)
{
	const struct source_token *token = statement_graph_token(caller->graph, call->name);
	g_autofree char *name = g_strndup(token->text, token->length);
	const GPtrArray *named = parsed_functions_named(functions, name);

	if (!named)
		return name_is_never_inlined(caller->debuginfo->object->index, name);
	for (guint i = 0; i < named->len; i++)
		if (named->pdata[i] != caller &&
		    !function_leaves_code(functions, named->pdata[i], known, depth + 1))
			return false;
	return named->len > 1 || named->pdata[0] != caller;
}

/* Whether running it would have left code: it is large, or is sure to call one that would. */
static bool function_leaves_code(struct parsed_functions *functions,
				 const struct parsed_function *function, GHashTable *known,
				 int depth)
{
	void *leaves = NULL;

	if (!function_is_small(functions, function) ||
	    (function->scope != MAP_NONE && !function->is_inlined))
		return true;
	if (g_hash_table_lookup_extended(known, function, NULL, &leaves) || depth == MAX_CALL_DEPTH)
		return leaves;
	g_hash_table_insert(known, (void *)function, NULL);
	array_each (struct syntax_node, node, function->graph->nodes)
		span_each (i, node->calls) {
			const struct syntax_call *call = statement_graph_call(function->graph, i);

			if (!call->is_conditional && node->guard == MAP_NONE &&
			    call_leaves_code(functions, function, call, known, depth))
				leaves = known;
		}
	g_hash_table_insert(known, (void *)function, leaves);
	return leaves;
}

/* What a folded function calls may be inlined in a copy that DWARF does not describe. */
static void folded_callees_place(GArray *placements, struct placement placement,
				 struct parsed_functions *functions,
				 const struct parsed_function *folded)
{
	g_autoptr(GPtrArray) found = g_ptr_array_new();

	g_ptr_array_add(found, (void *)folded);
	placement.reason =
		"it may have been inlined in a function that was folded; build with -fno-ipa-icf to tell";
	for (guint i = 0; i < found->len; i++) {
		const struct statement_graph *graph =
			((const struct parsed_function *)found->pdata[i])->graph;

		array_each (struct syntax_call, call, graph->calls) {
			const struct source_token *token = statement_graph_token(graph, call->name);
			g_autofree char *name = g_strndup(token->text, token->length);
			const GPtrArray *named = parsed_functions_named(functions, name);
			const struct parsed_function *callee =
				named && named->len == 1 ? named->pdata[0] : NULL;

			if (!callee || callee->file != folded->file || found->len == MAX_CALLEES ||
			    g_ptr_array_find(found, callee, NULL) ||
			    !function_is_small(functions, callee) || (i && !callee->is_inlined))
				continue;
			g_ptr_array_add(found, (void *)callee);
			callee_place(placements, placement, callee);
		}
	}
}

void removed_functions_place(GArray *placements, const struct flowgraph *graph,
			     struct parsed_functions *functions)
{
	const GPtrArray *removed = parsed_functions_without_code(functions, graph->debuginfo);
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);

	for (guint i = 0; removed && i < removed->len; i++) {
		const struct parsed_function *function = removed->pdata[i];
		struct placement placement = { .call.scope = MAP_NONE,
					       .flags = STATEMENT_DOUBTFUL | STATEMENT_UNREACHABLE,
					       .view = NO_VIEW,
					       .block = graph->blocks.first,
					       .edge = MAP_NONE,
					       .via = MAP_NONE,
					       .reason = "",
					       .rank = UINT32_MAX };

		if (function->is_folded || !function_leaves_code(functions, function, known, 0)) {
			placement.flags = STATEMENT_DOUBTFUL | STATEMENT_UNOBSERVABLE;
			placement.reason =
				function->is_folded
					? "its function was folded into another; build with -fno-ipa-icf and link without --icf to tell"
					: "its function has no code: it is unused, or was inlined without a trace";
		}
		callee_place(placements, placement, function);
		if (function->is_copied)
			folded_callees_place(placements, placement, functions, function);
	}
}
