/* Finds the definitions of C and C++ functions and lambdas on a line. */
#include "source/syntax/c_parser.h"
#include "source/syntax/conditional_inclusion.h"

/* How far a qualified name or a lambda's captures may reach beyond the declaration's line. */
#define MAX_REACH 256

/* The parameters' opening parenthesis, if the name at `at` is that of a function. */
static const struct source_token *parameters_find(const struct source_token *at,
						  const struct source_token *end)
{
	if (token_equals(at, "operator"))
		return tokens_find(at + 2, end, "(");
	at += 1 + token_equals(at, "~");
	if (token_equals(at, "<"))
		at = angle_brackets_end(at, end) ?: at;
	/* As in `int (isdigit)(int c)`, `f [[noreturn]] ()` and `f PARAMS((int))`. */
	while (token_is_one_of(at, ") [") || at->kind == TOKEN_IDENTIFIER)
		at = token_skip(at);
	return at;
}

static bool is_identifier_list(const struct source_token *open)
{
	for (int i = 1; i < open->match; i++)
		if (i % 2 ? open[i].kind != TOKEN_IDENTIFIER : !token_equals(open + i, ","))
			return false;
	return open->match > 1;
}

/* The tokens end with the body or its handlers, so braces that more follow are not the body. */
static const struct source_token *body_find(const struct definition *definition)
{
	const struct source_token *end = definition_end(definition);
	const struct source_token *parameters = parameters_find(definition_first(definition), end);
	bool has_declarations = false;

	if (!token_equals(parameters, "("))
		return NULL;
	for (const struct source_token *at = parameters; at < end; at = token_skip(at)) {
		if (token_equals(at, "{") &&
		    (token_skip(at) == end || token_equals(token_skip(at), "catch")))
			return !has_declarations || token_equals(at - 1, ";") ? at : NULL;
		if (token_is_one_of(at, "= }"))
			return NULL;
		if (!token_equals(at, ";"))
			continue;
		/* Only a K&R definition declares its parameters between the list and the body. */
		if (at == token_skip(parameters) || !is_identifier_list(parameters))
			return NULL;
		has_declarations = true;
	}
	return NULL;
}

/* Gives the position at which the definition ends, or 0 if there is none. */
static uint64_t definition_try(struct definition_search *search, const struct source_token *first,
			       bool named_by_macro)
{
	struct definition definition;

	if (!definition_search_may_try(search) ||
	    !definition_read_conditionally(search, &definition, first))
		return 0;

	const struct source_token *start = definition_first(&definition);
	const struct source_token *end = definition_end(&definition);
	bool is_lambda = token_equals(first, "[");
	const struct source_token *body =
		is_lambda ? cxx_lambda_body(start, end) : body_find(&definition);

	if (!body || (is_lambda && token_skip(body) != end)) {
		definition_clear(&definition);
		return 0;
	}

	uint64_t last = text_position_key(end[-1].end);

	definition.body = TOKEN_PADDING + (body - start);
	definition.anchor = is_lambda ? start[start->match].start : start->start;
	definition.is_closure = is_lambda;
	definition.named_by_macro = named_by_macro;
	definition_search_offer(search, &definition);
	return last;
}

static bool is_operator_name(const char *name)
{
	return g_str_has_prefix(name, "operator") && !g_ascii_isalnum(name[8]) && name[8] != '_' &&
	       name[8];
}

static bool spells_name(const struct source_token *at, const char *name)
{
	if (is_operator_name(name))
		return token_equals(at, "operator");
	if (*name == '~')
		return token_equals(at, "~") && token_starts_name(at + 1, name + 1);
	return token_starts_name(at, name) && !token_equals(at - 1, "~") &&
	       !token_is_one_of(at + 1, ":: : { ;");
}

/* gcc declares a member function where its qualified name starts, which may be an earlier line. */
static const struct source_token *qualified_name_end(const struct definition_search *search)
{
	const struct source_token *end = search->end;

	if (search->language != LANGUAGE_CXX || search->first == end)
		return end;
	if (!token_is_one_of(end - 1, ":: , <") && !token_equals(end, "::"))
		return end;
	while (end < search->file_end && end < search->end + MAX_REACH &&
	       !token_is_one_of(end, "( { ;"))
		end++;
	return end;
}

static void named_definitions_find(struct definition_search *search)
{
	const struct source_token *end = qualified_name_end(search);
	uint64_t covered = 0; /* within a definition, the name is a call */

	for (const struct source_token *at = search->first; at < end; at++)
		if (text_position_key(at->start) > covered && spells_name(at, search->query->name))
			covered = definition_try(search, at, false);
}

/* gcc declares a lambda at the "]" of its captures, and clang at the "[". */
static void lambdas_find(struct definition_search *search)
{
	const struct source_token *at = search->first;
	int open = 0;

	for (const struct source_token *on = at; on < search->end && open >= 0; on++)
		open += token_equals(on, "[") - token_equals(on, "]");
	while (open < 0 && at[-1].kind != TOKEN_END && search->first - at < MAX_REACH) {
		at--;
		open += token_equals(at, "[") - token_equals(at, "]");
	}
	for (; at < search->end; at++)
		if (token_equals(at, "[") &&
		    (cxx_may_start_lambda(at, NULL) || token_is_one_of(at - 1, ") }")))
			definition_try(search, at, false);
}

void c_definitions_find(struct definition_search *search)
{
	named_definitions_find(search);
	if (g_str_has_prefix(search->query->name, "operator()"))
		lambdas_find(search);
	if (search->candidates->len || search->query->artificial)
		return;
	for (const struct source_token *at = search->first; at < search->end; at++)
		if (at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, "(") &&
		    definition_try(search, at, true))
			return;
}
