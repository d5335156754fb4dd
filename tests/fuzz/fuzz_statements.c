/* The first byte chooses a language, and the rest is a source file in it. */
#include "lib/util/array.h"
#include "source/header_search.h"
#include "source/source_text.h"
#include "source/syntax/constant_expression.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/statement_graphs.h"

/* These replace header_search.c, so that no input makes the fuzzer read a file. */
GPtrArray *header_directories(const struct source_file *file G_GNUC_UNUSED)
{
	return g_ptr_array_new();
}

GBytes *header_read(const struct source_file *file G_GNUC_UNUSED, const char *path G_GNUC_UNUSED)
{
	return NULL;
}

static bool no_constant(const void *context G_GNUC_UNUSED, const char *name G_GNUC_UNUSED,
			int64_t *value)
{
	*value = 0;
	return false;
}

static void macros_search(const struct function_query *query G_GNUC_UNUSED,
			  const struct statement_graph *graph, const GError *error, void *context)
{
	if (error)
		return;

	g_autoptr(GArray) ranges = array_new(struct value_range);
	struct constant_scope scope = { .macros = context, .find = no_constant };

	macro_jumps_in(context, statement_graph_token(graph, TOKEN_PADDING),
		       graph->tokens->len - 2 * TOKEN_PADDING);
	array_each (struct syntax_node, node, graph->nodes)
		if (node->kind == SYNTAX_ARM)
			case_label_read(&scope, statement_graph_token(graph, node->tokens.first),
					statement_graph_token(graph, node->tokens.first +
									     node->tokens.count),
					ranges);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;

	g_autoptr(GBytes) bytes = g_bytes_new_static(data + 1, size - 1);
	g_autoptr(GPtrArray) lines = source_split(bytes);
	g_autoptr(MacroTable) table = macro_table_new();
	struct macro_context context = { .table = table,
					 .file = &(struct source_file){ .lines = lines },
					 .language = LANGUAGE_C + data[0] % LANGUAGE_GO };

	g_autoptr(TokenizedFile) file = tokenized_file_new(lines, context.language);

	g_array_unref(tokenized_file_definitions(file));
	definitions_visit(lines, context.language, macros_search, &context);
	return 0;
}
