/*
 * Parses every function of some files, and lists what failed or looks misread.
 * usage: survey_statements [--print NAME] c|c++|rust|go FILE...
 */
#include <stdio.h>

#include "lib/util/array.h"
#include "source/source_text.h"
#include "tests/unit/statement_graphs.h"

#define FLOW_KEYWORDS "if for while switch match loop return goto break continue"

struct survey {
	const char *path;
	const char *printed; /* the name of the functions whose graphs are printed, or NULL */
	bool *line_is_parsed;
	uint64_t functions, failed, misread, returns, returns_outside;
};

/* Whether it is inside the brackets of a call, where a macro may take statements. */
static bool is_argument(const struct statement_graph *graph, const struct syntax_node *node,
			uint32_t token)
{
	span_each (i, node->calls) {
		struct map_span span = g_array_index(graph->calls, struct syntax_call, i).arguments;

		if (token - span.first < span.count)
			return true;
	}
	return false;
}

/* A keyword of control flow that lies inside a plain statement, or in no node at all. */
static const struct source_token *swallowed_keyword(const struct statement_graph *graph)
{
	for (uint32_t i = 0; i < graph->tokens->len; i++) {
		const struct source_token *token = statement_graph_token(graph, i);

		if (token->kind != TOKEN_KEYWORD || !token_is_one_of(token, FLOW_KEYWORDS) ||
		    token_is_one_of(token - 1, "asm __asm__ volatile") ||
		    statement_graph_in_closure(graph, token->start))
			continue;

		uint32_t index = statement_graph_find(graph, token->start);

		if (index == MAP_NONE)
			return token;

		const struct syntax_node *node = statement_graph_node(graph, index);

		if (node->tokens.first != i && node->kind != SYNTAX_LOOP &&
		    node->kind != SYNTAX_ENTRY && node->kind != SYNTAX_DECLARATION &&
		    !is_argument(graph, node, i))
			return token;
	}
	return NULL;
}

static void definition_note(const struct function_query *query, const struct statement_graph *graph,
			    const GError *error, void *context)
{
	struct survey *survey = context;

	/* Without debuginfo, nothing tells the closures of one line apart. */
	if (g_error_matches(error, SYNTAX_ERROR, SYNTAX_ERROR_AMBIGUOUS))
		return;
	survey->functions++;
	if (error) {
		survey->failed++;
		printf("%s:%u: failed: %s\n", survey->path, query->declared.line, error->message);
		return;
	}

	const struct source_token *keyword = swallowed_keyword(graph);

	for (uint32_t line = graph->first_line; line <= graph->last_line; line++)
		survey->line_is_parsed[line] = true;
	if (keyword) {
		survey->misread++;
		printf("%s:%u: misread: `%.*s` starts no node\n", survey->path, keyword->start.line,
		       (int)keyword->length, keyword->text);
	}
	if (g_strcmp0(query->name, survey->printed) == 0) {
		g_autofree char *description = statement_graph_describe(graph);

		puts(description);
	}
}

/* A `return` outside every function shows one that was not found at all. */
static void returns_count(struct survey *survey, const GPtrArray *lines,
			  enum source_language language)
{
	g_autoptr(GArray) tokens = tokenize(lines, language, false);
	bool reported = false;

	array_each (struct source_token, token, tokens) {
		if (!token_equals(token, "return"))
			continue;
		survey->returns++;
		if (survey->line_is_parsed[token->start.line])
			continue;
		survey->returns_outside++;
		if (!reported)
			printf("%s:%u: outside every function\n", survey->path, token->start.line);
		reported = true;
	}
}

static bool file_survey(struct survey *survey, enum source_language language)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(GMappedFile) file = g_mapped_file_new(survey->path, FALSE, &error);

	if (!file) {
		fprintf(stderr, "%s\n", error->message);
		return false;
	}

	g_autoptr(GBytes) bytes = g_mapped_file_get_bytes(file);
	g_autoptr(GPtrArray) lines = source_split(bytes);

	survey->line_is_parsed = g_new0(bool, lines->len + 1);
	definitions_visit(lines, language, definition_note, survey);
	returns_count(survey, lines, language);
	g_free(survey->line_is_parsed);
	return true;
}

static enum source_language language_named(const char *name)
{
	static const char *const names[] = { [LANGUAGE_C] = "c",
					     [LANGUAGE_CXX] = "c++",
					     [LANGUAGE_RUST] = "rust",
					     [LANGUAGE_GO] = "go" };

	for (enum source_language language = LANGUAGE_C; language <= LANGUAGE_GO; language++)
		if (g_strcmp0(name, names[language]) == 0)
			return language;
	return LANGUAGE_UNKNOWN;
}

int main(int argc, char **argv)
{
	struct survey survey = { 0 };

	if (argc > 2 && strcmp(argv[1], "--print") == 0) {
		survey.printed = argv[2];
		argv += 2;
	}

	enum source_language language = language_named(*++argv);

	if (language == LANGUAGE_UNKNOWN) {
		fputs("usage: survey_statements [--print NAME] c|c++|rust|go FILE...\n", stderr);
		return 2;
	}
	while ((survey.path = *++argv))
		if (!file_survey(&survey, language))
			return 1;
	printf("%" G_GUINT64_FORMAT " functions, %" G_GUINT64_FORMAT " failed, %" G_GUINT64_FORMAT
	       " misread; %" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " returns outside them\n",
	       survey.functions, survey.failed, survey.misread, survey.returns_outside,
	       survey.returns);
	return 0;
}
