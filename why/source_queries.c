#include "why/source_queries.h"

#include <errno.h>
#include <string.h>

#include "lib/util/digraph.h"
#include "lib/util/worklist.h"
#include "source/syntax/statement_graph.h"
#include "why/syscall_names.h"

/* How far below an assignment its test is looked for. */
#define TEST_REACH 12

struct function_source {
	struct statement_graph *graph;
	struct digraph flow;
	struct map_span tokens; /* those of its nodes, from the first to the last */
};

struct source_cache {
	GHashTable *files;     /* from a struct source_file to its tokens */
	GHashTable *functions; /* from a struct scope to its source, or to NULL */
};

static const struct syntax_node *node_at(const struct function_source *source, uint32_t index)
{
	return statement_graph_node(source->graph, index);
}

static const struct source_token *token_at(const struct function_source *source, uint32_t index)
{
	return statement_graph_token(source->graph, index);
}

static void function_source_free(struct function_source *source)
{
	if (!source)
		return;
	digraph_clear(&source->flow);
	statement_graph_free(source->graph);
	g_free(source);
}

static int position_compare(const void *a, const void *b)
{
	return COMPARE(text_position_key(*(const struct text_position *)a),
		       text_position_key(*(const struct text_position *)b));
}

static struct statement_graph *scope_parse(const struct tokenized_file *file,
					   const struct function_info *debuginfo, uint32_t scope,
					   const char *name)
{
	const struct place *declared = &function_info_scope(debuginfo, scope)->declared;
	g_autoptr(GArray) code = array_new(struct text_position);

	array_each (struct row, row, debuginfo->rows)
		if (row->place.file == declared->file && row->place.scope == scope && !row->stray)
			array_add(struct text_position, code, row->place.line, row->place.column);
	array_each (struct scope, inner, debuginfo->scopes)
		if (inner->call.scope == scope && inner->call.file == declared->file)
			array_add(struct text_position, code, inner->call.line, inner->call.column);
	g_array_sort(code, position_compare);
	return statement_graph_new(file,
				   &(struct function_query){
					   .name = name,
					   .declared = { declared->line, declared->column },
					   .code = (const struct text_position *)code->data,
					   .code_count = code->len,
				   },
				   NULL);
}

static struct function_source *function_source_new(struct statement_graph *graph)
{
	if (!graph)
		return NULL;

	struct function_source *source = g_new0(struct function_source, 1);
	g_autoptr(GArray) arcs = array_new(struct arc);
	uint32_t end = 0;

	source->graph = graph;
	array_each (struct syntax_edge, edge, graph->edges)
		array_add(struct arc, arcs, edge->from, edge->to);
	digraph_init(&source->flow, graph->nodes->len, arcs, SYNTAX_ENTRY_NODE);
	array_each (struct syntax_node, node, graph->nodes)
		end = MAX(end, node->tokens.first + node->tokens.count);
	source->tokens.first = MAX(node_at(source, SYNTAX_ENTRY_NODE)->tokens.first, TOKEN_PADDING);
	source->tokens.count = end - MIN(end, source->tokens.first);
	return source;
}

struct source_cache *source_cache_new(void)
{
	struct source_cache *cache = g_new(struct source_cache, 1);

	cache->files = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)tokenized_file_free);
	cache->functions =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)function_source_free);
	return cache;
}

void source_cache_free(struct source_cache *cache)
{
	g_hash_table_unref(cache->functions);
	g_hash_table_unref(cache->files);
	g_free(cache);
}

const struct function_source *source_cache_get(struct source_cache *cache,
					       const struct function_info *debuginfo,
					       struct place place, const char *name)
{
	struct scope *scope = function_info_scope(debuginfo, place.scope);
	struct source_file *file = scope->declared.file;

	if (!file || file != place.file || !file->lines || file->suspect)
		return NULL;
	if (!g_hash_table_contains(cache->files, file))
		g_hash_table_insert(cache->files, file, tokenized_file_of(file, LANGUAGE_C));
	if (!g_hash_table_contains(cache->functions, scope))
		g_hash_table_insert(
			cache->functions, scope,
			function_source_new(scope_parse(g_hash_table_lookup(cache->files, file),
							debuginfo, place.scope, name)));
	return g_hash_table_lookup(cache->functions, scope);
}

/* Whether the token makes the errno, as opposed to comparing with it. */
static bool token_makes(const struct source_token *token, int error)
{
	/* The mount options' way of saying -EINVAL. */
	if (token_is_one_of(token, "invalf invalfc inval_plog"))
		return error == EINVAL || error == ANY_ERRNO;
	if (token->kind != TOKEN_IDENTIFIER || *token->text != 'E' ||
	    !(token_equals(token - 1, "-") ? !token_is_one_of(token - 2, "case == !=")
					   : token_equals(token - 1, "=")))
		return false;

	g_autofree char *name = g_strndup(token->text, token->length);
	int named = errno_parse(name);

	return named && (named == error || error == ANY_ERRNO);
}

uint32_t source_find_errno(const struct function_source *source, int error, uint32_t first,
			   uint32_t last)
{
	if (!source)
		return 0;
	span_each (i, source->tokens) {
		uint32_t line = token_at(source, i)->start.line;

		if (line >= first && line <= last && token_makes(token_at(source, i), error))
			return line;
	}
	return 0;
}

uint32_t source_only_errno_line(const struct function_source *source, int error)
{
	uint32_t line = source_find_errno(source, error, 0, UINT32_MAX);

	return source_find_errno(source, error, line + 1, UINT32_MAX) ? 0 : line;
}

/* Whether it is a whole statement or test, and not a part of one, a label or a bare declaration. */
static bool node_is_whole(const struct syntax_node *node)
{
	return node->start.line && node->kind != SYNTAX_CONDITION && node->kind != SYNTAX_OPERAND &&
	       node->kind != SYNTAX_LABEL && node->kind != SYNTAX_ARM &&
	       node->kind != SYNTAX_DECLARATION;
}

/* The next whole node in that direction, or MAP_NONE. */
static uint32_t node_beside(const struct function_source *source, uint32_t index, int direction)
{
	while (index != MAP_NONE && (index += direction) < source->graph->nodes->len)
		if (node_is_whole(node_at(source, index)))
			return index;
	return MAP_NONE;
}

/* The whole node at a position, or MAP_NONE. */
static uint32_t source_node_at(const struct function_source *source, uint32_t line, uint32_t column)
{
	uint32_t index = source && line
				 ? statement_graph_find(source->graph,
							(struct text_position){ line, column })
				 : MAP_NONE;

	while (index != MAP_NONE && node_at(source, index)->parent != MAP_NONE &&
	       !node_is_whole(node_at(source, index)))
		index = node_at(source, index)->parent;
	return index;
}

static bool node_is_if(const struct function_source *source, uint32_t index)
{
	return index != MAP_NONE && node_at(source, index)->kind == SYNTAX_TEST &&
	       token_equals(token_at(source, node_at(source, index)->tokens.first), "if");
}

static bool node_tests(const struct syntax_node *node)
{
	return node->kind == SYNTAX_TEST || node->kind == SYNTAX_SWITCH ||
	       node->kind == SYNTAX_LOOP_NEXT;
}

static bool node_jumps(const struct syntax_node *node)
{
	return node->kind == SYNTAX_RETURN || node->kind == SYNTAX_JUMP;
}

/* The variable X if the statement is `X = ...` or declares X so, else NULL. */
static const struct source_token *node_assigned(const struct function_source *source,
						uint32_t index)
{
	if (index == MAP_NONE || node_at(source, index)->kind != SYNTAX_STATEMENT)
		return NULL;
	span_each (i, node_at(source, index)->tokens)
		if (token_equals(token_at(source, i), "="))
			return token_at(source, i - 1)->kind == TOKEN_IDENTIFIER
				       ? token_at(source, i - 1)
				       : NULL;
	return NULL;
}

uint32_t source_test_of_result(const struct function_source *source, struct place call)
{
	uint32_t index = source_node_at(source, call.line, call.column);
	const struct source_token *name = node_assigned(source, index);

	for (uint32_t next = name ? node_beside(source, index, 1) : MAP_NONE; next != MAP_NONE;
	     next = node_beside(source, next, 1)) {
		const struct syntax_node *node = node_at(source, next);

		if (node->start.line > call.line + TEST_REACH || node_jumps(node) ||
		    node->guard != node_at(source, index)->guard)
			break;
		span_each (i, node->tokens)
			if (tokens_equal(token_at(source, i), name))
				return node_is_if(source, next) ? token_at(source, i)->start.line
								: call.line;
	}
	return call.line;
}

static bool span_has(const struct function_source *source, struct map_span tokens,
		     const char *words)
{
	span_each (i, tokens)
		if (token_is_one_of(token_at(source, i), words))
			return true;
	return false;
}

enum line_role source_role(const struct function_source *source, uint32_t line)
{
	uint32_t index = source_node_at(source, line, 0);

	if (index == MAP_NONE)
		return LINE_UNKNOWN;

	const struct syntax_node *node = node_at(source, index);

	if (node_tests(node) || node->kind == SYNTAX_LOOP || node->kind == SYNTAX_LOOP_INIT ||
	    node->kind == SYNTAX_ARM || span_has(source, node->tokens, "&& || ?"))
		return LINE_TESTS;
	if (source_find_errno(source, ANY_ERRNO, node->start.line, node->end.line))
		return LINE_PLAIN;
	return node->calls.count || node->flags & SYNTAX_MAY_HIDE_FLOW ? LINE_UNKNOWN : LINE_PLAIN;
}

/* The jump in which all that the node guards ends, if it is such an `if`; else MAP_NONE. */
static uint32_t test_jump(const struct function_source *source, uint32_t test)
{
	uint32_t last = test, next;

	if (!node_is_if(source, test))
		return MAP_NONE;
	while ((next = node_beside(source, last, 1)) != MAP_NONE &&
	       node_at(source, next)->guard == test)
		last = next;
	return node_jumps(node_at(source, last)) ? last : MAP_NONE;
}

/* The test of `ret = -EINVAL; if (test) goto out;`, unless another may share the assignment. */
static uint32_t assignment_test(const struct function_source *source, uint32_t assignment)
{
	uint32_t test = node_beside(source, assignment, 1);
	uint32_t next = node_beside(source, test_jump(source, test), 1);

	if (next == MAP_NONE || node_tests(node_at(source, next)) ||
	    node_at(source, assignment)->kind != SYNTAX_STATEMENT)
		return MAP_NONE;
	return node_at(source, test)->guard == node_at(source, assignment)->guard ? test : MAP_NONE;
}

static uint32_t errno_node_test(const struct function_source *source, uint32_t errno_node)
{
	uint32_t test = assignment_test(source, errno_node),
		 guard = node_at(source, errno_node)->guard;

	if (test != MAP_NONE)
		return test;
	if (guard == MAP_NONE ||
	    (!node_is_if(source, guard) && node_at(source, guard)->kind != SYNTAX_SWITCH))
		return MAP_NONE;
	return digraph_dominates(&source->flow, guard, errno_node) ? guard : MAP_NONE;
}

static bool node_is_under(const struct function_source *source, uint32_t index, uint32_t guard)
{
	while (index != MAP_NONE && index != guard)
		index = node_at(source, index)->guard;
	return index == guard;
}

/* The test of `for (...) {...} if (i == COUNT) return -EINVAL;`, given the loop's; or MAP_NONE. */
static uint32_t loop_end_test(const struct function_source *source, uint32_t loop, int error)
{
	uint32_t test = loop;

	while (test != MAP_NONE && (node_is_under(source, test, loop) ||
				    node_at(source, test)->kind == SYNTAX_STATEMENT ||
				    node_at(source, test)->kind == SYNTAX_LOOP_STEP))
		test = node_beside(source, test, 1);

	uint32_t jump = test_jump(source, test);

	if (jump == MAP_NONE || node_at(source, test)->guard != node_at(source, loop)->guard)
		return MAP_NONE;
	return source_find_errno(source, error, node_at(source, test)->end.line,
				 node_at(source, jump)->end.line)
		       ? test
		       : MAP_NONE;
}

/* The test of the loop whose heading is on the line, or MAP_NONE. */
static uint32_t loop_at(const struct function_source *source, uint32_t line)
{
	for (uint32_t i = source_node_at(source, line, 0);
	     i != MAP_NONE && node_at(source, i)->start.line <= line; i = node_beside(source, i, 1))
		if (node_at(source, i)->kind == SYNTAX_LOOP_NEXT ||
		    (node_at(source, i)->kind == SYNTAX_TEST && !node_is_if(source, i)))
			return i;
	return MAP_NONE;
}

static struct place node_place(const struct function_source *source, uint32_t index,
			       struct place place)
{
	place.line = node_at(source, index)->start.line;
	place.column = node_at(source, index)->start.column;
	return place;
}

struct place source_later_guard(const struct function_source *source, struct place test, int error)
{
	uint32_t line = source_only_errno_line(source, error),
		 errno_node = source_node_at(source, line, 0);
	uint32_t loop = loop_at(source, test.line), guard = MAP_NONE;

	if (errno_node != MAP_NONE && test.line < line)
		guard = errno_node_test(source, errno_node);
	else if (loop != MAP_NONE)
		guard = loop_end_test(source, loop, error);
	return guard != MAP_NONE && node_at(source, guard)->start.line > test.line
		       ? node_place(source, guard, test)
		       : test;
}

static bool nodes_are_identical(const struct function_source *source, uint32_t first,
				uint32_t second)
{
	uint32_t at = node_at(source, first)->next_identical;

	while (at != first && at != second && at != MAP_NONE)
		at = node_at(source, at)->next_identical;
	return at == second;
}

bool source_test_at(const struct function_source *source, uint32_t line, struct source_test *test)
{
	uint32_t index = source_node_at(source, line, 0);

	if (index == MAP_NONE || test_jump(source, index) == MAP_NONE)
		return false;

	const struct syntax_node *node = node_at(source, index);

	*test = (struct source_test){ .line = node->start.line,
				      .last_line = node->end.line,
				      .conditions = 1,
				      .tokens = node->tokens };
	span_each (i, node->tokens)
		test->conditions += token_is_one_of(token_at(source, i), "&& ||");
	return true;
}

static bool tests_guard_the_same(const struct function_source *source, uint32_t first,
				 uint32_t second)
{
	uint32_t first_end = test_jump(source, first), second_end = test_jump(source, second);

	while (first != first_end && second != second_end) {
		first = node_beside(source, first, 1);
		second = node_beside(source, second, 1);
		if (first == MAP_NONE || second == MAP_NONE ||
		    !nodes_are_identical(source, first, second))
			return false;
	}
	return first == first_end && second == second_end;
}

bool source_next_similar_test(const struct function_source *source, struct source_test *test,
			      int direction)
{
	uint32_t own = source_node_at(source, test->line, 0), other = own;

	/* Passes over what either test guards, and assignments between them. */
	do
		other = node_beside(source, other, direction);
	while (other != MAP_NONE && !node_tests(node_at(source, other)));
	return test_jump(source, other) != MAP_NONE &&
	       node_at(source, other)->guard == node_at(source, own)->guard &&
	       tests_guard_the_same(source, own, other) &&
	       node_at(source, other)->start.line != test->line &&
	       source_test_at(source, node_at(source, other)->start.line, test);
}

bool source_mentions(const struct function_source *source, const struct source_test *test,
		     const char *name)
{
	return span_has(source, test->tokens, name);
}

bool source_tests_share_variable(const struct function_source *source, const struct source_test *a,
				 const struct source_test *b)
{
	span_each (i, a->tokens) {
		const struct source_token *token = token_at(source, i);
		g_autofree char *name = g_strndup(token->text, token->length);

		if (token->kind == TOKEN_IDENTIFIER && g_ascii_islower(*name) &&
		    !token_is_one_of(token + 1, "( -> .") && source_mentions(source, b, name))
			return true;
	}
	return false;
}

bool source_line_reads(const struct function_source *source, uint32_t line, const char *variable)
{
	uint32_t index = source_node_at(source, line, 0);

	if (index == MAP_NONE)
		return false;
	span_each (i, node_at(source, index)->tokens) {
		const struct source_token *token = token_at(source, i);

		if (token_equals(token, variable) && !token_is_one_of(token - 1, "-> .") &&
		    !token_equals(token + 1, "="))
			return true;
	}
	return false;
}

char *source_condition_with(const struct function_source *source, uint32_t line, const char *name)
{
	uint32_t test = source_node_at(source, line, 0), conditions = 0, matches = 0;
	struct map_span found = { 0 };

	if (test == MAP_NONE)
		return NULL;
	array_each (struct syntax_node, node, source->graph->nodes) {
		if (node->kind != SYNTAX_CONDITION || node->parent != test)
			continue;
		conditions++;
		if (span_has(source, node->tokens, name)) {
			matches++;
			found = node->tokens;
		}
	}
	return conditions > 1 && matches == 1 ? statement_graph_text(source->graph, found) : NULL;
}

bool source_tests_for_error(const struct function_source *source, uint32_t line)
{
	uint32_t index = source_node_at(source, line, 0);

	if (!node_is_if(source, index) || test_jump(source, index) == MAP_NONE)
		return false;

	g_autofree char *text = statement_graph_text(source->graph, node_at(source, index)->tokens);

	return g_regex_match_simple("^if ?\\((unlikely\\()?[a-z_]+( < 0| != 0)?\\)+$", text,
				    G_REGEX_RAW, 0);
}

static bool node_leads_to(const struct function_source *source, uint32_t from, uint32_t to)
{
	g_auto(Worklist) work = worklist_new(source->flow.count);

	worklist_add(&work, from);
	for (uint32_t node; worklist_next(&work, &node);)
		span_each (i, source->flow.next[node])
			worklist_add(&work, source->flow.neighbours[i]);
	return worklist_has_seen(&work, to);
}

bool source_lines_exclude(const struct function_source *source, uint32_t first, uint32_t second)
{
	uint32_t a = source_node_at(source, first, 0), b = source_node_at(source, second, 0);

	return a != MAP_NONE && b != MAP_NONE && !node_leads_to(source, a, b) &&
	       !node_leads_to(source, b, a);
}

/* Whether the tests have a condition in common. */
static bool tests_overlap(const struct function_source *source, uint32_t first, uint32_t second)
{
	for (uint32_t i = first + 1; i < source->graph->nodes->len; i++) {
		if (node_at(source, i)->kind != SYNTAX_CONDITION ||
		    node_at(source, i)->parent != first)
			continue;
		for (uint32_t identical = node_at(source, i)->next_identical;
		     identical != i && identical != MAP_NONE;
		     identical = node_at(source, identical)->next_identical)
			if (node_at(source, identical)->parent == second)
				return true;
	}
	return false;
}

uint32_t source_same_test_after(const struct function_source *source, uint32_t line, uint32_t ran)
{
	uint32_t test = source_node_at(source, line, 0), start = source_node_at(source, ran, 0);
	uint32_t found = 0;

	for (uint32_t i = 0; test != MAP_NONE && start != MAP_NONE && i < source->graph->nodes->len;
	     i++) {
		if (i == test || node_at(source, i)->kind != SYNTAX_TEST ||
		    !tests_overlap(source, test, i) || !node_leads_to(source, start, i))
			continue;
		if (found)
			return 0;
		found = node_at(source, i)->start.line;
	}
	return found;
}

uint32_t source_switch_around(const struct function_source *source, uint32_t line, int error)
{
	uint32_t index = source_node_at(source, line, 0);
	uint32_t guard = index == MAP_NONE ? MAP_NONE : node_at(source, index)->guard;
	uint32_t maker = source_node_at(source, source_only_errno_line(source, error), 0);

	return guard != MAP_NONE && node_at(source, guard)->kind == SYNTAX_SWITCH &&
			       maker != MAP_NONE && node_at(source, maker)->guard == guard
		       ? node_at(source, guard)->start.line
		       : 0;
}
