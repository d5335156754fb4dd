#include "source/syntax/statement_graph.h"

#include <dwarf.h>

#include "lib/util/array.h"
#include "source/source.h"
#include "source/syntax/definition_list.h"
#include "source/syntax/expression_parser.h"

/* The codes that are newer than some elfutils' dwarf.h. */
enum {
	DWARF_LANGUAGE_CXX_17 = 0x2a,
	DWARF_LANGUAGE_CXX_20 = 0x2b,
	DWARF_LANGUAGE_C17 = 0x2c,
	DWARF_LANGUAGE_CXX_23 = 0x3a,
	DWARF_LANGUAGE_C23 = 0x3e,
};

struct tokenized_file {
	GArray *tokens;
	enum source_language language;
};

static const struct grammar *const grammars[] = {
	[LANGUAGE_C] = &c_grammar,
	[LANGUAGE_CXX] = &cxx_grammar,
	[LANGUAGE_RUST] = &rust_grammar,
	[LANGUAGE_GO] = &go_grammar,
};

GQuark syntax_error_quark(void)
{
	return g_quark_from_static_string("linetrace-syntax");
}

enum source_language source_language_from_dwarf(int dwarf_language)
{
	switch (dwarf_language) {
	case DW_LANG_C89:
	case DW_LANG_C:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case DWARF_LANGUAGE_C17:
	case DWARF_LANGUAGE_C23:
		return LANGUAGE_C;
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
	case DWARF_LANGUAGE_CXX_17:
	case DWARF_LANGUAGE_CXX_20:
	case DWARF_LANGUAGE_CXX_23:
		return LANGUAGE_CXX;
	case DW_LANG_Rust:
		return LANGUAGE_RUST;
	case DW_LANG_Go:
		return LANGUAGE_GO;
	default:
		return LANGUAGE_UNKNOWN;
	}
}

static struct tokenized_file *tokenized_file_from(GArray *tokens, enum source_language language)
{
	struct tokenized_file *file = g_new(struct tokenized_file, 1);

	*file = (struct tokenized_file){ .tokens = tokens, .language = language };
	/* Under a preprocessor, brackets pair up only once the arms of each #if are chosen. */
	if (grammars[language] && !grammars[language]->has_preprocessor)
		tokens_match_brackets(file->tokens);
	return file;
}

struct tokenized_file *tokenized_file_new(const GPtrArray *lines, enum source_language language)
{
	return tokenized_file_from(tokenize(lines, language, false), language);
}

struct tokenized_file *tokenized_file_of(const struct source_file *source,
					 enum source_language language)
{
	return tokenized_file_from(tokenize(source->lines, language, source->recoded), language);
}

void tokenized_file_free(struct tokenized_file *file)
{
	if (!file)
		return;
	g_array_unref(file->tokens);
	g_free(file);
}

static const struct source_token *file_end(const struct tokenized_file *file)
{
	return &g_array_index(file->tokens, struct source_token, file->tokens->len - TOKEN_PADDING);
}

/* The first token that starts after the line. */
static const struct source_token *token_after_line(const struct tokenized_file *file, uint32_t line)
{
	const struct source_token *low =
		&g_array_index(file->tokens, struct source_token, TOKEN_PADDING);
	const struct source_token *high = file_end(file);

	while (low < high) {
		const struct source_token *middle = low + (high - low) / 2;

		if (middle->start.line <= line)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool tokenized_file_has_text(const struct tokenized_file *file, uint32_t line)
{
	return line && token_after_line(file, line)[-1].end.line >= line;
}

GArray *tokenized_file_definitions(const struct tokenized_file *file)
{
	return definitions_list(token_after_line(file, 0), file->language);
}

static bool definition_find(const struct tokenized_file *file, const struct function_query *query,
			    struct definition *definition, GError **error)
{
	g_autoptr(GArray) candidates = array_new(struct definition);
	uint32_t line = query->declared.line;
	struct definition_search search = { .query = query,
					    .language = file->language,
					    .first = token_after_line(file, line ? line - 1 : 0),
					    .end = token_after_line(file, line),
					    .file_end = file_end(file),
					    .candidates = candidates };

	g_array_set_clear_func(candidates, (GDestroyNotify)definition_clear);
	if (query->name)
		grammars[file->language]->find(&search);
	return definition_search_choose(&search, definition, error);
}

struct statement_graph *statement_graph_new(const struct tokenized_file *file,
					    const struct function_query *query, GError **error)
{
	const struct grammar *grammar = grammars[file->language];
	struct definition definition;
	struct graph_builder builder;

	if (!grammar) {
		g_set_error(error, SYNTAX_ERROR, SYNTAX_ERROR_LANGUAGE,
			    "its language is not C, C++, Rust or Go");
		return NULL;
	}
	if (!definition_find(file, query, &definition, error))
		return NULL;

	g_autoptr(StatementGraph) graph = g_new(struct statement_graph, 1);

	*graph = (struct statement_graph){ .nodes = array_new(struct syntax_node),
					   .with_text = array_new(uint32_t),
					   .edges = array_new(struct syntax_edge),
					   .calls = array_new(struct syntax_call),
					   .tokens = definition.tokens,
					   .closures = array_new(struct text_range),
					   .conditionals = definition.conditionals,
					   .first_line = definition_first(&definition)->start.line,
					   .last_line = definition_end(&definition)[-1].end.line,
					   .language = file->language,
					   .named_by_macro = definition.named_by_macro };
	builder_init(&builder, graph, grammar, query);
	array_each (struct source_token, token, graph->tokens)
		if (token->kind == TOKEN_CUT)
			builder_fail(&builder, token, NULL, "is too long to read");

	const struct source_token *closing_brace = grammar->parse(&builder, &definition);

	return builder_finish(&builder, closing_brace, error) ? g_steal_pointer(&graph) : NULL;
}

void statement_graph_free(struct statement_graph *graph)
{
	if (!graph)
		return;
	g_array_unref(graph->nodes);
	g_array_unref(graph->with_text);
	g_array_unref(graph->edges);
	g_array_unref(graph->calls);
	g_array_unref(graph->tokens);
	g_array_unref(graph->closures);
	g_array_unref(graph->conditionals);
	g_free(graph);
}

bool statement_graph_in_closure(const struct statement_graph *graph, struct text_position position)
{
	const struct text_range *closures = (const struct text_range *)graph->closures->data;
	uint32_t low = 0, high = graph->closures->len;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (text_position_key(closures[middle].start) <= text_position_key(position))
			low = middle + 1;
		else
			high = middle;
	}
	position.column = position.column ?: UINT32_MAX;
	return low && text_position_key(position) <= text_position_key(closures[low - 1].end);
}

uint32_t statement_graph_find(const struct statement_graph *graph, struct text_position position)
{
	const uint32_t *with_text = (const uint32_t *)graph->with_text->data;
	uint32_t low = 0, high = graph->with_text->len;
	uint64_t key = text_position_key(position);

	if (statement_graph_in_closure(graph, position))
		return MAP_NONE;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (text_position_key(statement_graph_node(graph, with_text[middle])->start) <= key)
			low = middle + 1;
		else
			high = middle;
	}
	if (!position.column && low < graph->with_text->len &&
	    statement_graph_node(graph, with_text[low])->start.line == position.line)
		return with_text[low];

	uint32_t node = low ? with_text[low - 1] : MAP_NONE;

	while (node != MAP_NONE && text_position_key(statement_graph_node(graph, node)->end) < key)
		node = statement_graph_node(graph, node)->parent;
	return node;
}

char *statement_graph_text(const struct statement_graph *graph, struct map_span tokens)
{
	GString *text = g_string_new(NULL);

	span_each (i, tokens) {
		const struct source_token *token = statement_graph_token(graph, i);

		if (i > tokens.first &&
		    text_position_key(token->start) > text_position_key(token[-1].end) + 1)
			g_string_append_c(text, ' ');
		g_string_append_len(text, token->text, token->length);
	}
	return g_string_free(text, FALSE);
}

struct syntax_comparison statement_graph_comparison(const struct statement_graph *graph,
						    struct map_span tokens)
{
	return comparison_parse(grammars[graph->language], statement_graph_token(graph, 0), tokens);
}

bool comparison_holds(const struct syntax_comparison *comparison, int order)
{
	const bool holds[] = {
		[COMPARISON_NONE] = (order != 0),	   [COMPARISON_EQUAL] = (order == 0),
		[COMPARISON_NOT_EQUAL] = (order != 0),	   [COMPARISON_LESS] = (order < 0),
		[COMPARISON_LESS_EQUAL] = (order <= 0),	   [COMPARISON_GREATER] = (order > 0),
		[COMPARISON_GREATER_EQUAL] = (order >= 0),
	};

	return holds[comparison->relation] != comparison->negated;
}

bool tokens_are_call(const struct statement_graph *graph, struct map_span tokens,
		     const struct syntax_call *call)
{
	for (uint32_t i = tokens.first; i < call->name; i++)
		if (statement_graph_token(graph, i)->kind != TOKEN_IDENTIFIER &&
		    !token_is_one_of(statement_graph_token(graph, i), ":: . -> this"))
			return false;
	return call->arguments.first + call->arguments.count + 1 == tokens.first + tokens.count;
}
