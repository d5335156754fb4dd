#include "source/syntax/definition_search.h"

#include "lib/util/array.h"

/* Each candidate costs a pass over its text. Written code has a few on a line at most. */
#define MAX_ATTEMPTS 32

struct definition definition_new(void)
{
	struct definition definition = { .tokens = array_new(struct source_token),
					 .conditionals = array_new(struct conditional_text) };

	tokens_pad(definition.tokens);
	return definition;
}

void definition_clear(struct definition *definition)
{
	g_clear_pointer(&definition->tokens, g_array_unref);
	g_clear_pointer(&definition->conditionals, g_array_unref);
}

bool definition_close(struct definition_search *search, struct definition *definition)
{
	tokens_pad(definition->tokens);
	tokens_match_brackets(definition->tokens);
	array_each (struct source_token, token, definition->tokens)
		if (token->kind == TOKEN_OPEN && !token->match) {
			search->unbalanced = true;
			return false;
		}
	return true;
}

bool definition_copy(struct definition_search *search, struct definition *definition,
		     const struct source_token *first, const struct source_token *body,
		     const struct source_token *end)
{
	*definition = definition_new();
	definition->body = TOKEN_PADDING + (body - first);
	g_array_append_vals(definition->tokens, first, end - first);
	if (definition_close(search, definition))
		return true;
	definition_clear(definition);
	return false;
}

bool token_starts_name(const struct source_token *token, const char *name)
{
	return token->kind == TOKEN_IDENTIFIER && strcspn(name, "<[(. ") == token->length &&
	       memcmp(token->text, name, token->length) == 0;
}

/* The index of the first position that is not before `key`. */
static size_t code_lower_bound(const struct function_query *query, uint64_t key)
{
	size_t low = 0, high = query->code_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (text_position_key(query->code[middle]) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t code_count_between(const struct function_query *query, struct text_position start,
				 struct text_position end)
{
	size_t first = code_lower_bound(query, text_position_key(start));

	return MAX(code_lower_bound(query, text_position_key(end) + 1), first) - first;
}

bool query_has_code_on_lines(const struct function_query *query, uint32_t first, uint32_t last)
{
	return code_count_between(query, (struct text_position){ first, 0 },
				  (struct text_position){ last, UINT32_MAX - 1 });
}

static bool query_has_columns(const struct function_query *query)
{
	for (size_t i = 0; i < query->code_count; i++)
		if (query->code[i].column)
			return true;
	return false;
}

static size_t code_count_in(const struct function_query *query, const struct definition *definition)
{
	struct text_position start = definition_first(definition)->start;

	if (!query_has_columns(query))
		start.column = 0;
	return code_count_between(query, start, definition_end(definition)[-1].end);
}

/*
 * A macro such as SYSCALL_DEFINE declares several functions at one heading, and the compiler
 * declares others at a class's. The body belongs to the one that has code in it.
 */
static bool has_code_in_body(const struct function_query *query,
			     const struct definition *definition)
{
	struct text_position start =
		g_array_index(definition->tokens, struct source_token, definition->body).start;

	start.column++;
	return code_count_between(query, start, definition_end(definition)[-1].end);
}

bool definition_search_may_try(struct definition_search *search)
{
	return search->attempts++ < MAX_ATTEMPTS;
}

void definition_search_offer(struct definition_search *search, struct definition *definition)
{
	const struct function_query *query = search->query;
	bool fits = true;

	if (definition->is_closure)
		fits = !query->code_count || code_count_in(query, definition);
	else if (definition->named_by_macro || query->artificial)
		fits = has_code_in_body(query, definition);
	if (fits)
		g_array_append_val(search->candidates, *definition);
	else
		definition_clear(definition);
}

static bool definition_holds(const struct definition *outer, const struct definition *inner)
{
	return text_position_key(definition_first(outer)->start) <
		       text_position_key(definition_first(inner)->start) &&
	       text_position_key(definition_end(inner)[-1].end) <=
		       text_position_key(definition_end(outer)[-1].end);
}

/* The one at the declaration's column, or else the innermost that holds most of the code. */
static struct definition *candidate_best(const struct definition_search *search)
{
	const struct function_query *query = search->query;
	struct definition *best = NULL;
	size_t most = 0;
	bool tied = false;

	array_each (struct definition, candidate, search->candidates) {
		size_t count = code_count_in(query, candidate);

		if (text_position_key(candidate->anchor) == text_position_key(query->declared))
			return candidate;
		if (!best || count > most ||
		    (count == most && query_has_columns(query) &&
		     definition_holds(best, candidate))) {
			best = candidate;
			most = count;
			tied = false;
		} else if (count == most) {
			tied = true;
		}
	}
	return tied ? NULL : best;
}

bool definition_search_choose(struct definition_search *search, struct definition *chosen,
			      GError **error)
{
	uint32_t line = search->query->declared.line;
	struct definition *best = search->attempts > MAX_ATTEMPTS ? NULL : candidate_best(search);

	if (best) {
		*chosen = *best;
		*best = (struct definition){ 0 };
	} else if (search->candidates->len || search->attempts > MAX_ATTEMPTS) {
		g_set_error(error, SYNTAX_ERROR, SYNTAX_ERROR_AMBIGUOUS,
			    "line %u has several functions that the debuginfo does not tell apart",
			    line);
	} else if (search->unbalanced) {
		g_set_error(error, SYNTAX_ERROR, SYNTAX_ERROR_PARSE,
			    "the brackets or #if lines of the function at line %u do not pair up",
			    line);
	} else {
		g_set_error(error, SYNTAX_ERROR, SYNTAX_ERROR_NO_BODY, "the text at line %u %s",
			    line, search->refusal ?: "is not this function's body");
	}
	return best;
}
