#include "tests/unit/statement_graphs.h"

#include "lib/util/array.h"

static const char *const kind_names[] = {
	[SYNTAX_ENTRY] = "entry",
	[SYNTAX_CLOSING_BRACE] = "end",
	[SYNTAX_STATEMENT] = "statement",
	[SYNTAX_DECLARATION] = "declaration",
	[SYNTAX_INITIALIZER] = "initializer",
	[SYNTAX_RETURN] = "return",
	[SYNTAX_JUMP] = "jump",
	[SYNTAX_LABEL] = "label",
	[SYNTAX_TEST] = "test",
	[SYNTAX_CONDITION] = "condition",
	[SYNTAX_OPERAND] = "operand",
	[SYNTAX_SWITCH] = "switch",
	[SYNTAX_ARM] = "arm",
	[SYNTAX_LOOP] = "loop",
	[SYNTAX_LOOP_INIT] = "init",
	[SYNTAX_LOOP_STEP] = "step",
	[SYNTAX_LOOP_NEXT] = "next",
};

/* In the order of their bits. */
static const char *const flag_names[] = {
	"macro",  "propagates", "suspends", "throws",	"short-circuits", "unseen",
	"defers", "closure",	"empty",    "constant", "excluded",	  "value",
};

static const char *const edge_names[] = {
	[SYNTAX_EDGE_NEXT] = "",	[SYNTAX_EDGE_TRUE] = "true ",
	[SYNTAX_EDGE_FALSE] = "false ", [SYNTAX_EDGE_CASE] = "case ",
	[SYNTAX_EDGE_EARLY] = "early ", [SYNTAX_EDGE_EXCEPTION] = "throw ",
};

static const struct syntax_edge *edge_at(const struct statement_graph *graph, uint32_t index)
{
	return &g_array_index(graph->edges, struct syntax_edge, index);
}

static void node_describe(const struct statement_graph *graph, uint32_t index, GString *out)
{
	g_autofree char *text =
		statement_graph_text(graph, statement_graph_node(graph, index)->tokens);

	g_string_append_printf(out, index == graph->exit ? "exit" : "`%s`", text);
}

static void successors_describe(const struct statement_graph *graph, uint32_t from, uint8_t kind,
				GHashTable *seen, GString *out)
{
	span_each (i, statement_graph_node(graph, from)->edges) {
		const struct syntax_edge *edge = edge_at(graph, i);

		if (statement_graph_node(graph, edge->to)->tokens.count ||
		    edge->to == graph->exit) {
			g_string_append(out, g_str_has_suffix(out->str, "->") ? " " : " | ");
			g_string_append(out, edge_names[kind ?: edge->kind]);
			node_describe(graph, edge->to, out);
		} else if (g_hash_table_add(seen, (void *)edge)) {
			successors_describe(graph, edge->to, kind ?: edge->kind, seen, out);
		}
	}
}

char *statement_graph_describe(const struct statement_graph *graph)
{
	GString *out = g_string_new(NULL);

	array_each (uint32_t, index, graph->with_text) {
		const struct syntax_node *node = statement_graph_node(graph, *index);
		g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

		g_string_append_printf(out, "%s ", kind_names[node->kind]);
		node_describe(graph, *index, out);
		for (size_t bit = 0; bit < G_N_ELEMENTS(flag_names); bit++)
			if (node->flags >> bit & 1)
				g_string_append_printf(out, " %s", flag_names[bit]);
		g_string_append(out, " ->");
		successors_describe(graph, *index, SYNTAX_EDGE_NEXT, seen, out);
		g_string_append_c(out, '\n');
	}
	return g_string_free(out, FALSE);
}

static bool span_fits(struct map_span span, const GArray *table)
{
	return span.first <= table->len && span.count <= table->len - span.first;
}

static void node_assert_well_formed(const struct statement_graph *graph, uint32_t index)
{
	const struct syntax_node *node = statement_graph_node(graph, index);
	uint32_t count = graph->nodes->len;

	g_assert_true(span_fits(node->tokens, graph->tokens));
	g_assert_true(span_fits(node->calls, graph->calls));
	g_assert_true(span_fits(node->edges, graph->edges));
	g_assert_true(node->parent == MAP_NONE || node->parent < index);
	g_assert_true(node->guard == MAP_NONE || node->guard < index);
	g_assert_true(node->loop == MAP_NONE || node->loop <= index);
	g_assert_true(node->finish >= index && node->finish < count);
	g_assert_true(node->next_identical < count);
	g_assert_true(text_position_key(node->start) <= text_position_key(node->end));
	span_each (i, node->edges)
		g_assert_true(edge_at(graph, i)->from == index && edge_at(graph, i)->to < count);
	if (node->kind == SYNTAX_CONDITION)
		statement_graph_comparison(graph, node->tokens);
}

void statement_graph_assert_well_formed(const struct statement_graph *graph)
{
	uint64_t previous = 0;

	g_assert_true(statement_graph_node(graph, SYNTAX_ENTRY_NODE)->kind == SYNTAX_ENTRY);
	g_assert_true(statement_graph_node(graph, graph->exit)->edges.count == 0);
	for (uint32_t i = 0; i < graph->nodes->len; i++)
		node_assert_well_formed(graph, i);
	array_each (uint32_t, index, graph->with_text) {
		struct text_position start = statement_graph_node(graph, *index)->start;

		g_assert_cmpuint(previous, <=, text_position_key(start));
		previous = text_position_key(start);
		statement_graph_find(graph, start);
	}
	array_each (struct syntax_call, call, graph->calls)
		g_assert_true(call->name < graph->tokens->len &&
			      span_fits(call->arguments, graph->tokens));
}

/* The name that DWARF would give a function that starts at this token, or NULL if none can. */
static char *name_guess(const struct source_token *at, enum source_language language,
			bool in_function)
{
	const struct source_token *name = at + 1;

	switch (language) {
	case LANGUAGE_RUST:
		if (token_is_one_of(at, "| ||") && token_is_one_of(at - 1, "( , = move"))
			return g_strdup("{closure#0}");
		return token_equals(at, "fn") ? g_strndup(name->text, name->length) : NULL;
	case LANGUAGE_GO:
		if (!token_equals(at, "func"))
			return NULL;
		name = token_equals(name, "(") ? token_skip(name) : name;
		return token_equals(at - 1, ";") && !in_function
			       ? g_strndup(name->text, name->length)
			       : g_strdup("f.func1");
	default:
		if (language == LANGUAGE_CXX && token_equals(at, "[") &&
		    token_is_one_of(at - 1, "( , = return"))
			return g_strdup("operator()");
		if (in_function || token_equals(at - 2, "namespace"))
			return NULL;
		if (token_equals(at, "operator") && at->kind == TOKEN_KEYWORD)
			return g_strdup("operator+");
		if (at->kind != TOKEN_IDENTIFIER || !token_equals(name, "("))
			return NULL;
		return g_strdup_printf("%s%.*s", token_equals(at - 1, "~") ? "~" : "",
				       (int)at->length, at->text);
	}
}

void definitions_visit(const GPtrArray *lines, enum source_language language,
		       definition_visitor *visit, void *context)
{
	g_autoptr(TokenizedFile) file = tokenized_file_new(lines, language);
	g_autoptr(GArray) tokens = tokenize(lines, language, false);
	uint32_t function_end = 0;

	tokens_match_brackets(tokens);
	for (uint32_t i = TOKEN_PADDING; i < tokens->len - TOKEN_PADDING; i++) {
		const struct source_token *at = &g_array_index(tokens, struct source_token, i);
		g_autofree char *name = name_guess(at, language, at->start.line <= function_end);
		struct function_query query = { .name = name, .declared = at->start };
		g_autoptr(GError) error = NULL;

		if (!name)
			continue;

		g_autoptr(StatementGraph) graph = statement_graph_new(file, &query, &error);

		g_assert_true(!graph != !error);
		if (graph) {
			statement_graph_assert_well_formed(graph);
			function_end = MAX(function_end, graph->last_line);
		}
		if (visit && !g_error_matches(error, SYNTAX_ERROR, SYNTAX_ERROR_NO_BODY))
			visit(&query, graph, error, context);
	}
}
