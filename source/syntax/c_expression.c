/* The parts of C and C++ expressions that other languages lack. */
#include "source/syntax/c_parser.h"

/* Tokens outside brackets between a lambda's captures and its body. */
#define MAX_LAMBDA_HEADING 64

#define UNEVALUATED                                                                         \
	"sizeof alignof _Alignof __alignof__ typeof __typeof __typeof__ decltype noexcept " \
	"_Generic __attribute__ __attribute alignas _Alignas"

bool cxx_may_start_lambda(const struct source_token *at, const struct source_token *first)
{
	if (token_equals(at + 1, "["))
		return false;
	return at == first || token_equals(at - 1, "?") ||
	       !(token_ends_operand(at - 1) || token_is_one_of(at - 1, "operator delete new ["));
}

const struct source_token *cxx_lambda_body(const struct source_token *at,
					   const struct source_token *end)
{
	bool has_type = false;

	at = token_skip(at);
	for (int i = 0; i < MAX_LAMBDA_HEADING && at && at < end; i++) {
		if (token_equals(at, "{"))
			return at;
		has_type |= token_is_one_of(at, "-> requires");
		if (at->kind == TOKEN_CLOSE || token_is_one_of(at, "; , = :") ||
		    (at->kind == TOKEN_PUNCTUATOR && !has_type && !token_equals(at, "<")))
			break;
		at = token_equals(at, "<") ? angle_brackets_end(at, end) : token_skip(at);
	}
	return NULL;
}

static const struct source_token *lambda_body_at(const struct source_token *at,
						 const struct source_token *first,
						 const struct source_token *end)
{
	return token_equals(at, "[") && cxx_may_start_lambda(at, first) ? cxx_lambda_body(at, end)
									: NULL;
}

static bool tokens_touch(const struct source_token *token)
{
	return text_position_key(token->end) + 1 == text_position_key(token[1].start);
}

/*
 * The token after the template arguments of `name`, or NULL. Only name lookup can tell `a<b &&
 * c>(d)` from two comparisons, so the spacing decides that case.
 */
static const struct source_token *template_arguments_end(const struct source_token *name,
							 const struct source_token *end)
{
	if (name->kind != TOKEN_IDENTIFIER || !token_equals(name + 1, "<"))
		return NULL;

	const struct source_token *after = angle_brackets_end(name + 1, end);

	if (!after || after == end || token_is_one_of(after, "{ , ; ? && || == != = ..."))
		return after;
	if (token_equals(after, "::") && (tokens_touch(name) || tokens_touch(after - 1)))
		return after;
	if (tokens_find(name + 2, after, "&& || ? and or") == after)
		return tokens_touch(name) || token_equals(after, "(") ? after : NULL;
	return token_equals(after, "(") && tokens_touch(name) ? after : NULL;
}

const struct source_token *c_skip(const struct source_token *at,
				  const struct source_token *first G_GNUC_UNUSED,
				  const struct source_token *end G_GNUC_UNUSED)
{
	return token_skip(at);
}

const struct source_token *cxx_skip(const struct source_token *at, const struct source_token *first,
				    const struct source_token *end)
{
	if (token_equals(at, "operator") && at + 1 < end && at[1].kind == TOKEN_PUNCTUATOR)
		return at + 2;
	return template_arguments_end(at, end) ?: token_skip(lambda_body_at(at, first, end) ?: at);
}

/* In C++, `f({ 1, 2 })` has the same brackets. */
static bool is_statement_expression(const struct source_token *at)
{
	return token_equals(at, "(") && token_equals(at + 1, "{") && at[1].match + 2 == at->match &&
	       (at[1].has_semicolon || token_is_one_of(at + 2, "if for while switch do"));
}

static const struct source_token *operand_scan(struct graph_builder *builder,
					       const struct source_token *open,
					       struct expression_context context, bool unevaluated)
{
	context.first = open + 1;
	context.end = open + open->match;
	context.is_argument |= unevaluated;
	context.is_conditional |= unevaluated;
	expression_scan(builder, context);
	return token_skip(open);
}

static const struct source_token *cxx_scan(struct graph_builder *builder,
					   const struct source_token *at,
					   const struct expression_context *context)
{
	const struct source_token *next = lambda_body_at(at, context->first, context->end);

	if (next) {
		operand_scan(builder, at, *context, false);
		closure_add(builder, next, token_skip(next));
		return token_skip(next);
	}
	if (token_is_one_of(at, "co_await co_yield")) {
		node_flag(builder, SYNTAX_SUSPENDS);
		builder_node(builder, SYNTAX_ENTRY_NODE)->flags |= SYNTAX_SUSPENDS;
	} else if (token_equals(at, "throw")) {
		node_flag(builder, SYNTAX_THROWS);
	}
	next = template_arguments_end(at, context->end);
	if (next && next < context->end && token_equals(next, "(")) {
		operand_scan(builder, next, *context, false);
		if (!token_is_one_of(at, "static_cast const_cast reinterpret_cast dynamic_cast"))
			call_add(builder, at, next, context);
		return token_skip(next);
	}
	return next;
}

const struct source_token *c_scan(struct graph_builder *builder, const struct source_token *at,
				  struct expression_context *context)
{
	if (is_statement_expression(at)) {
		struct edge_list bypass = expression_bypass(builder, context);

		c_statement_expression_parse(builder, at + 1);
		edges_append(builder, &builder->open, bypass);
		return token_skip(at);
	}
	/* Any other block here is a class's members, or statements that are given to a macro. */
	if (token_equals(at, "{") && at->has_semicolon) {
		if (token_equals(at - 1, ")") && !context->is_argument)
			closure_add(builder, at, token_skip(at));
		return token_skip(at);
	}
	if ((at->kind == TOKEN_KEYWORD || at->kind == TOKEN_TYPE_KEYWORD) &&
	    at + 1 < context->end && token_equals(at + 1, "(") && token_is_one_of(at, UNEVALUATED))
		return operand_scan(builder, at + 1, *context, true);
	return builder->grammar == &cxx_grammar ? cxx_scan(builder, at, context) : NULL;
}
