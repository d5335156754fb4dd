#include "why/source_queries.h"

#include <errno.h>
#include <string.h>

#include "source/source_cfg.h"
#include "why/syscall_names.h"

/* How far below an assignment its test is looked for. */
#define TEST_REACH 12

struct function_source {
	GArray *tokens;
	struct source_cfg *cfg; /* NULL if they do not parse */
};

struct compiled_file {
	const struct function_info *debuginfo;
	const struct source_file *file;
};

static bool lines_are_compiled(const void *context, uint32_t first, uint32_t last)
{
	const struct compiled_file *compiled = context;

	array_each (struct row, row, compiled->debuginfo->rows)
		if (row->place.file == compiled->file && row->place.line >= first &&
		    row->place.line <= last)
			return true;
	return false;
}

struct function_source *function_source_read(const struct function_info *debuginfo,
					     struct place place)
{
	const struct place *at = &function_info_scope(debuginfo, place.scope)->declared;
	struct compiled_file compiled = { debuginfo, place.file };

	if (!at->file || at->file != place.file || !at->file->lines || at->file->suspect)
		return NULL;

	struct function_source source = {
		tokens_read(at->file, at->line, at->column, lines_are_compiled, &compiled),
		source_cfg_read(at->file, at->line, at->column, lines_are_compiled, &compiled),
	};

	return source.tokens ? g_memdup2(&source, sizeof(source)) : NULL;
}

void function_source_free(struct function_source *source)
{
	if (!source)
		return;
	g_array_unref(source->tokens);
	source_cfg_free(source->cfg);
	g_free(source);
}

static bool tokens_equal(const struct token *a, const struct token *b)
{
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

static const struct token *token_at(const GArray *tokens, guint index)
{
	return &g_array_index(tokens, struct token, index);
}

/* Whether the token makes the errno, as opposed to comparing with it. */
static bool token_makes(const GArray *tokens, guint index, int error)
{
	const struct token *token = token_at(tokens, index);

	/* The mount options' way of saying -EINVAL. */
	if (token_is(token, "invalf") || token_is(token, "invalfc") ||
	    token_is(token, "inval_plog"))
		return error == EINVAL || error == ANY_ERRNO;
	if (index < 3 || *token->text != 'E' || !token_is(token - 1, "-") ||
	    token_is(token - 2, "case") ||
	    (token_is(token - 2, "=") && (token_is(token - 3, "=") || token_is(token - 3, "!"))))
		return false;

	g_autofree char *name = g_strndup(token->text, token->length);
	int named = errno_parse(name);

	return named && (named == error || error == ANY_ERRNO);
}

uint32_t source_find_errno(const struct function_source *source, int error, uint32_t first,
			   uint32_t last)
{
	for (guint i = 0; source && i < source->tokens->len; i++) {
		uint32_t line = token_at(source->tokens, i)->line;

		if (line >= first && line <= last && token_makes(source->tokens, i, error))
			return line;
	}
	return 0;
}

uint32_t source_only_errno_line(const struct function_source *source, int error)
{
	uint32_t line = source_find_errno(source, error, 0, UINT32_MAX);

	return source_find_errno(source, error, line + 1, UINT32_MAX) ? 0 : line;
}

static bool token_ends_statement(const struct token *token)
{
	return token_is(token, ";") || token_is(token, "{") || token_is(token, "}");
}

/* The index of X in the statement `X = ...` that holds `place`, or 0. */
static guint tokens_find_assigned(const GArray *tokens, struct place place)
{
	guint at = 0, assigned = 0;
	int depth = 0;

	while (at + 1 < tokens->len && (token_at(tokens, at)->line < place.line ||
					(token_at(tokens, at)->line == place.line &&
					 token_at(tokens, at)->column < place.column)))
		at++;
	for (; at > 1 && !token_ends_statement(token_at(tokens, at - 1)); at--) {
		const struct token *token = token_at(tokens, at - 1);

		depth += token_is(token, ")") - token_is(token, "(");
		if (token_is(token, "if") || token_is(token, "while") || token_is(token, "for"))
			if (assigned == 0 || depth < 0)
				return 0;
		if (token_is(token, "=") && token_is_name(token - 1) && !token_is(token + 1, "="))
			assigned = at - 2;
	}
	return assigned;
}

uint32_t source_test_of_result(const struct function_source *source, struct place call)
{
	const GArray *tokens = source ? source->tokens : NULL;
	guint assigned = tokens ? tokens_find_assigned(tokens, call) : 0;
	const struct token *statement = NULL;

	for (guint i = assigned + 1; assigned && i < tokens->len; i++) {
		const struct token *token = token_at(tokens, i), *name = token_at(tokens, assigned);

		if (token->line > call.line + TEST_REACH || token_is(token, "}") ||
		    token_is(token, "goto"))
			break;
		if (token_ends_statement(token - 1))
			statement = token;
		if (statement && tokens_equal(token, name))
			return token_is(statement, "if") ? token->line : call.line;
	}
	return call.line;
}

static uint32_t source_node_at(const struct function_source *source, uint32_t line, uint32_t column)
{
	return source && source->cfg && line ? source_cfg_find(source->cfg, line, column)
					     : MAP_NONE;
}

enum line_role source_role(const struct function_source *source, uint32_t line)
{
	uint32_t index = source_node_at(source, line, 0);

	if (index == MAP_NONE)
		return LINE_UNKNOWN;

	const struct source_node *node = source_cfg_node(source->cfg, index);

	if (node->kind == NODE_TEST || node->kind == NODE_KEYWORD || node->short_circuits)
		return LINE_TESTS;
	if (source_find_errno(source, ANY_ERRNO, node->line, node->last_line))
		return LINE_PLAIN;
	return node->calls || node->hides_flow ? LINE_UNKNOWN : LINE_PLAIN;
}

static bool node_is_plain_test(const struct source_node *node)
{
	return node->kind == NODE_TEST && !node->loops;
}

/* The next node with text in that direction, or MAP_NONE. */
static uint32_t node_beside(const struct source_cfg *cfg, uint32_t index, int direction)
{
	while (index != MAP_NONE && (index += direction) < cfg->nodes->len)
		if (source_cfg_node(cfg, index)->kind != NODE_JOIN)
			return index;
	return MAP_NONE;
}

/* The jump in which all that the node guards ends, if it is such an `if`; else MAP_NONE. */
static uint32_t test_jump(const struct source_cfg *cfg, uint32_t test)
{
	uint32_t last = test, next;

	if (test == MAP_NONE || !node_is_plain_test(source_cfg_node(cfg, test)))
		return MAP_NONE;
	while ((next = node_beside(cfg, last, 1)) != MAP_NONE &&
	       source_cfg_node(cfg, next)->guard == test)
		last = next;
	return source_cfg_node(cfg, last)->kind == NODE_JUMP ? last : MAP_NONE;
}

/* The test of `ret = -EINVAL; if (test) goto out;`, unless another may share the assignment. */
static uint32_t assignment_test(const struct source_cfg *cfg, uint32_t assignment)
{
	uint32_t test = node_beside(cfg, assignment, 1);
	uint32_t next = node_beside(cfg, test_jump(cfg, test), 1);

	if (next == MAP_NONE || source_cfg_node(cfg, next)->kind == NODE_TEST ||
	    source_cfg_node(cfg, assignment)->kind != NODE_SIMPLE)
		return MAP_NONE;
	return source_cfg_node(cfg, test)->guard == source_cfg_node(cfg, assignment)->guard
		       ? test
		       : MAP_NONE;
}

static uint32_t errno_node_test(const struct source_cfg *cfg, uint32_t errno_node)
{
	uint32_t test = assignment_test(cfg, errno_node),
		 guard = source_cfg_node(cfg, errno_node)->guard;

	if (test != MAP_NONE)
		return test;
	if (guard == MAP_NONE || !node_is_plain_test(source_cfg_node(cfg, guard)))
		return MAP_NONE;
	return digraph_dominates(&cfg->flow, guard, errno_node) ? guard : MAP_NONE;
}

static bool node_is_under(const struct source_cfg *cfg, uint32_t index, uint32_t guard)
{
	while (index != MAP_NONE && index != guard)
		index = source_cfg_node(cfg, index)->guard;
	return index == guard;
}

/* The test of `for (...) {...} if (i == COUNT) return -EINVAL;`, given the loop's; or MAP_NONE. */
static uint32_t loop_end_test(const struct function_source *source, uint32_t loop, int error)
{
	const struct source_cfg *cfg = source->cfg;
	uint32_t test = loop;

	while (test != MAP_NONE &&
	       (node_is_under(cfg, test, loop) || source_cfg_node(cfg, test)->kind == NODE_SIMPLE))
		test = node_beside(cfg, test, 1);

	uint32_t jump = test_jump(cfg, test);

	if (jump == MAP_NONE ||
	    source_cfg_node(cfg, test)->guard != source_cfg_node(cfg, loop)->guard)
		return MAP_NONE;
	return source_find_errno(source, error, source_cfg_node(cfg, test)->last_line,
				 source_cfg_node(cfg, jump)->last_line)
		       ? test
		       : MAP_NONE;
}

/* The loop whose heading is on the line, or MAP_NONE. */
static uint32_t loop_at(const struct function_source *source, uint32_t line)
{
	for (uint32_t i = source_node_at(source, line, 0);
	     i != MAP_NONE && source_cfg_node(source->cfg, i)->line <= line;
	     i = node_beside(source->cfg, i, 1))
		if (source_cfg_node(source->cfg, i)->loops)
			return i;
	return MAP_NONE;
}

struct place source_later_guard(const struct function_source *source, struct place test, int error)
{
	uint32_t line = source_only_errno_line(source, error),
		 errno_node = source_node_at(source, line, 0);
	uint32_t loop = loop_at(source, test.line), guard = MAP_NONE;

	if (errno_node != MAP_NONE && test.line < line)
		guard = errno_node_test(source->cfg, errno_node);
	else if (loop != MAP_NONE)
		guard = loop_end_test(source, loop, error);

	const struct source_node *node =
		guard == MAP_NONE ? NULL : source_cfg_node(source->cfg, guard);

	if (node && node->line > test.line)
		test = (struct place){ test.file, node->line, node->column, test.scope };
	return test;
}

static bool nodes_are_identical(const struct source_cfg *cfg, uint32_t first, uint32_t second)
{
	uint32_t at = source_cfg_node(cfg, first)->next_identical;

	while (at != first && at != second)
		at = source_cfg_node(cfg, at)->next_identical;
	return at == second;
}

static bool test_holds(const struct source_test *test, const struct token *token)
{
	return token->line >= test->line && token->line <= test->last_line;
}

bool source_test_at(const struct function_source *source, uint32_t line, struct source_test *test)
{
	uint32_t index = source_node_at(source, line, 0);

	if (index == MAP_NONE || test_jump(source->cfg, index) == MAP_NONE)
		return false;

	const struct source_node *node = source_cfg_node(source->cfg, index);

	*test = (struct source_test){ node->line, node->last_line, 1 };
	array_each (struct token, token, source->tokens)
		test->conditions +=
			test_holds(test, token) && (token_is(token, "&&") || token_is(token, "||"));
	return true;
}

static bool tests_guard_the_same(const struct source_cfg *cfg, uint32_t first, uint32_t second)
{
	uint32_t first_end = test_jump(cfg, first), second_end = test_jump(cfg, second);

	while (first != first_end && second != second_end) {
		first = node_beside(cfg, first, 1);
		second = node_beside(cfg, second, 1);
		if (first == MAP_NONE || second == MAP_NONE ||
		    !nodes_are_identical(cfg, first, second))
			return false;
	}
	return first == first_end && second == second_end;
}

bool source_next_similar_test(const struct function_source *source, struct source_test *test,
			      int direction)
{
	const struct source_cfg *cfg = source->cfg;
	uint32_t own = source_node_at(source, test->line, 0), other = own;

	/* Passes over what either test guards, and assignments between them. */
	do
		other = node_beside(cfg, other, direction);
	while (other != MAP_NONE && source_cfg_node(cfg, other)->kind != NODE_TEST);
	return other != MAP_NONE && test_jump(cfg, other) != MAP_NONE &&
	       source_cfg_node(cfg, other)->guard == source_cfg_node(cfg, own)->guard &&
	       tests_guard_the_same(cfg, own, other) &&
	       source_cfg_node(cfg, other)->line != test->line &&
	       source_test_at(source, source_cfg_node(cfg, other)->line, test);
}

bool source_mentions(const struct function_source *source, const struct source_test *test,
		     const char *name)
{
	array_each (struct token, token, source->tokens)
		if (test_holds(test, token) && token_is(token, name))
			return true;
	return false;
}

bool source_tests_share_variable(const struct function_source *source, const struct source_test *a,
				 const struct source_test *b)
{
	for (guint i = 0; i + 1 < source->tokens->len; i++) {
		const struct token *token = token_at(source->tokens, i);
		g_autofree char *name = g_strndup(token->text, token->length);

		if (test_holds(a, token) && g_ascii_islower(*name) && !token_is(token + 1, "(") &&
		    !token_is(token + 1, "->") && !token_is(token + 1, ".") &&
		    source_mentions(source, b, name))
			return true;
	}
	return false;
}
