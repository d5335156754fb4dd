#include "source/syntax/expression_parser.h"

#include "lib/util/array.h"

/* "<" may be a mere comparison, so the search for its ">" has to be bounded to stay linear. */
#define MAX_ANGLE_TOKENS 256
/* Deeper than this, as in a long chain of ?:, the rest of an expression stays in one node. */
#define MAX_SPLIT_DEPTH 100

#define ASSIGNMENTS "= += -= *= /= %= &= |= ^= <<= >>= &^= :="

/* The operators outside brackets that bind no tighter than &&. */
struct top_operators {
	const struct source_token *assignment; /* the last one before any `?` */
	const struct source_token *question, *colon;
	bool has_comma, has_or, has_and;
};

bool token_ends_operand(const struct source_token *token)
{
	if (token->kind == TOKEN_PUNCTUATOR)
		return token_is_one_of(token, "> >> ++ -- ?");
	return token->kind == TOKEN_IDENTIFIER || token->kind == TOKEN_TYPE_KEYWORD ||
	       token->kind == TOKEN_NUMERAL || token->kind == TOKEN_QUOTED ||
	       token->kind == TOKEN_CLOSE;
}

const struct source_token *angle_brackets_end(const struct source_token *open,
					      const struct source_token *end)
{
	const struct source_token *at = open;

	for (int depth = 0, i = 0; i < MAX_ANGLE_TOKENS && at < end; i++, at = token_skip(at)) {
		if (at->kind == TOKEN_CLOSE || token_equals(at, ";"))
			break;
		if (token_is_one_of(at, "< <<"))
			depth += at->length;
		else if (token_is_one_of(at, "> >>"))
			depth -= at->length;
		if (depth <= 0)
			return at + 1;
	}
	return NULL;
}

const struct source_token *tokens_find(const struct source_token *at,
				       const struct source_token *end, const char *words)
{
	while (at < end && !token_is_one_of(at, words))
		at = token_skip(at);
	return MIN(at, end);
}

static bool is_binary(const struct source_token *at, const struct source_token *first,
		      const struct source_token *end)
{
	return at > first && at + 1 < end && token_ends_operand(at - 1);
}

static bool is_and(const struct source_token *token)
{
	return token_equals(token, "&&") ||
	       (token->kind == TOKEN_KEYWORD && token_equals(token, "and"));
}

static bool is_or(const struct source_token *token)
{
	return token_equals(token, "||") ||
	       (token->kind == TOKEN_KEYWORD && token_equals(token, "or"));
}

static bool is_not(const struct source_token *token)
{
	return token_equals(token, "!") ||
	       (token->kind == TOKEN_KEYWORD && token_equals(token, "not"));
}

struct syntax_call *call_add(struct graph_builder *builder, const struct source_token *name,
			     const struct source_token *open,
			     const struct expression_context *context)
{
	/* A `?` may have left the node before it gets here. */
	bool may_have_left = builder_node(builder, builder->parent)->flags & SYNTAX_PROPAGATES;
	uint32_t index = array_add(struct syntax_call, builder->pending_calls,
				   .name = builder_span(builder, name, name).first,
				   .arguments = builder_span(builder, open + 1, open + open->match),
				   .is_member = token_is_one_of(name - 1, ". ->"),
				   .is_argument = context->is_argument,
				   .is_conditional = context->is_conditional || may_have_left);

	return &g_array_index(builder->pending_calls, struct syntax_call, index);
}

static const struct source_token *brackets_scan(struct graph_builder *builder,
						const struct source_token *open,
						struct expression_context context)
{
	context.first = open + 1;
	context.end = open + open->match;
	expression_scan(builder, context);
	return token_skip(open);
}

const struct source_token *call_scan(struct graph_builder *builder, const struct source_token *name,
				     const struct source_token *open,
				     const struct expression_context *context)
{
	struct expression_context inner = *context;

	if (builder->grammar->has_preprocessor && !token_is_one_of(name - 1, ". ->")) {
		node_flag(builder, SYNTAX_MAY_BE_MACRO);
		inner.is_argument = true;
	}
	brackets_scan(builder, open, inner);
	call_add(builder, name, open, context);
	return token_skip(open);
}

struct edge_list expression_bypass(struct graph_builder *builder,
				   const struct expression_context *context)
{
	if (!context->is_conditional && !context->is_argument)
		return (struct edge_list){ 0 };
	return edge_new(builder, join_add(builder), SYNTAX_EDGE_NEXT);
}

void expression_scan(struct graph_builder *builder, struct expression_context context)
{
	const struct source_token *at = context.first, *next;
	bool was_conditional = context.is_conditional, in_ternary = false;

	if (!builder_descend(builder, at))
		return;
	for (; at < context.end && !builder->failed_at; at = next) {
		next = builder->grammar->scan(builder, at, &context);
		if (next)
			continue;
		next = at + 1;
		if (at->kind == TOKEN_IDENTIFIER && next < context.end && token_equals(next, "(")) {
			next = call_scan(builder, at, next, &context);
		} else if (at->kind == TOKEN_OPEN) {
			next = brackets_scan(builder, at, context);
		} else if (token_equals(at, ",") && !in_ternary) {
			context.is_conditional = was_conditional;
		} else if ((is_and(at) || is_or(at) ||
			    (token_equals(at, "?") && builder->grammar->has_preprocessor)) &&
			   is_binary(at, context.first, context.end)) {
			node_flag(builder, SYNTAX_SHORT_CIRCUITS);
			context.is_conditional = true;
			in_ternary |= token_equals(at, "?");
		}
	}
	builder_ascend(builder);
}

static void range_scan(struct graph_builder *builder, const struct source_token *first,
		       const struct source_token *end)
{
	expression_scan(builder, (struct expression_context){ .first = first, .end = end });
}

static bool is_assignment(const struct source_token *at, const struct source_token *first)
{
	if (at->kind == TOKEN_KEYWORD)
		return token_is_one_of(at, "co_yield throw");
	return at->kind == TOKEN_PUNCTUATOR &&
	       (token_is_one_of(at, ASSIGNMENTS) ||
		(token_equals(at, "<-") && at > first && token_ends_operand(at - 1)));
}

static struct top_operators top_operators_find(const struct grammar *grammar,
					       const struct source_token *first,
					       const struct source_token *end)
{
	struct top_operators found = { 0 };
	int open_questions = 0;

	for (const struct source_token *at = first; at < end; at = grammar->skip(at, first, end)) {
		if (at->kind != TOKEN_PUNCTUATOR && at->kind != TOKEN_KEYWORD)
			continue;
		if (token_is_one_of(at, ", ; ...")) { /* the last is a fold expression's */
			found.has_comma |= !open_questions;
		} else if (token_equals(at, "?") && grammar->has_preprocessor) {
			found.question = found.question ?: at;
			open_questions++;
		} else if (token_equals(at, ":") && open_questions) {
			if (!--open_questions)
				found.colon = found.colon ?: at;
		} else if (found.question) {
			continue;
		} else if (is_assignment(at, first)) {
			found = (struct top_operators){ .assignment = at,
							.has_comma = found.has_comma };
		} else if (is_binary(at, first, end)) {
			found.has_or |= is_or(at);
			found.has_and |= is_and(at);
		}
	}
	/* A macro may supply the missing part. */
	if (found.question && (found.question == first || !found.colon || found.colon + 1 == end))
		found.has_comma = true;
	return found;
}

/* Takes off the parentheses around it, and any `!` before those. Says whether that negates it. */
static bool parentheses_strip(const struct source_token **first, const struct source_token **end)
{
	bool negated = false;

	for (;;) {
		const struct source_token *open = *first;

		while (open < *end && is_not(open))
			open++;
		if (open == *end || !token_equals(open, "(") || token_skip(open) != *end ||
		    open->match == 1 || token_equals(open + 1, "{"))
			return negated;
		negated ^= (open - *first) & 1;
		*first = open + 1;
		(*end)--;
	}
}

static bool can_split(const struct graph_builder *builder, const struct top_operators *operators)
{
	return (operators->question || operators->has_or || operators->has_and) &&
	       !operators->has_comma && !operators->assignment && builder->depth < MAX_SPLIT_DEPTH;
}

/* 1 or 0 if it is a literal, and else -1. */
static int literal_value(const struct source_token *first, const struct source_token *end)
{
	if (first + 1 != end)
		return -1;
	if (token_is_one_of(first, "true false"))
		return token_equals(first, "true");
	if (first->kind != TOKEN_NUMERAL || memchr(first->text, '.', first->length))
		return -1;
	return strspn(first->text, "0xXbuUlL") < first->length;
}

/* Exchanges the open edges with `others`. */
static struct edge_list edges_swap(struct graph_builder *builder, struct edge_list others)
{
	struct edge_list open = builder->open;

	builder->open = others;
	return open;
}

/* `a || b || c`, or the same with &&. */
static struct edge_list chain_parse(struct graph_builder *builder, const struct source_token *first,
				    const struct source_token *end, bool of_or)
{
	const struct source_token *operand = first;
	struct edge_list decided = { 0 }, on_false;

	for (const struct source_token *at = first; at < end && !builder->failed_at;
	     at = builder->grammar->skip(at, first, end)) {
		if (!(of_or ? is_or(at) : is_and(at)) || !is_binary(at, first, end))
			continue;
		on_false = conditions_parse(builder, operand, at);
		edges_append(builder, &decided, of_or ? edges_swap(builder, on_false) : on_false);
		operand = at + 1;
	}
	on_false = conditions_parse(builder, operand, end);
	edges_append(builder, of_or ? &builder->open : &on_false, decided);
	return on_false;
}

static struct edge_list ternary_conditions_parse(struct graph_builder *builder,
						 const struct source_token *first,
						 const struct source_token *end,
						 const struct top_operators *operators)
{
	struct edge_list to_third = conditions_parse(builder, first, operators->question);
	struct edge_list on_false = { 0 };

	if (operators->question + 1 != operators->colon)
		on_false = conditions_parse(builder, operators->question + 1, operators->colon);

	struct edge_list on_true = edges_swap(builder, to_third);

	edges_append(builder, &on_false, conditions_parse(builder, operators->colon + 1, end));
	edges_append(builder, &builder->open, on_true);
	return on_false;
}

struct edge_list conditions_parse(struct graph_builder *builder, const struct source_token *first,
				  const struct source_token *end)
{
	const struct source_token *inner = first, *inner_end = end;
	struct edge_list on_false = { 0 };

	if (!builder_descend(builder, first))
		return on_false;

	bool negated = parentheses_strip(&inner, &inner_end);
	struct top_operators operators = top_operators_find(builder->grammar, inner, inner_end);
	int literal = literal_value(inner, inner_end);

	if (literal >= 0) {
		negated ^= !literal;
	} else if (!can_split(builder, &operators)) {
		uint32_t node = node_begin(builder, SYNTAX_CONDITION, first, end);

		range_scan(builder, first, end);
		node_finish(builder, node);
		on_false = node_branch(builder);
		negated = false;
	} else if (operators.question) {
		on_false = ternary_conditions_parse(builder, inner, inner_end, &operators);
	} else {
		on_false = chain_parse(builder, inner, inner_end, operators.has_or);
	}
	builder_ascend(builder);
	return negated ? edges_swap(builder, on_false) : on_false;
}

struct edge_list test_parse(struct graph_builder *builder, const struct source_token *first,
			    const struct source_token *end, const struct source_token *expression,
			    const struct source_token *expression_end)
{
	uint32_t test = builder->parent = node_add(builder, SYNTAX_TEST, first, end);
	struct edge_list on_false = conditions_parse(builder, expression, expression_end);

	if (test == builder->graph->nodes->len - 1)
		node_flag(builder, SYNTAX_CONSTANT);
	builder->parent = builder_node(builder, test)->parent;
	builder->guard = test;
	return on_false;
}

static void ternary_value_parse(struct graph_builder *builder, const struct source_token *first,
				const struct source_token *end,
				const struct top_operators *operators)
{
	const struct source_token *second = operators->question + 1, *third = operators->colon + 1;
	struct edge_list on_false = conditions_parse(builder, first, operators->question);

	if (second != operators->colon)
		value_node_add(builder, SYNTAX_OPERAND, second, operators->colon, second,
			       operators->colon);

	struct edge_list done = edges_swap(builder, on_false);

	value_node_add(builder, SYNTAX_OPERAND, third, end, third, end);
	edges_append(builder, &builder->open, done);
}

void value_parse(struct graph_builder *builder, const struct source_token *first,
		 const struct source_token *end)
{
	if (!builder_descend(builder, first))
		return;

	struct top_operators operators = top_operators_find(builder->grammar, first, end);

	if (operators.assignment && !operators.has_comma) {
		range_scan(builder, first, operators.assignment + 1);
		first = operators.assignment + 1;
	}

	const struct source_token *inner = first, *inner_end = end;

	parentheses_strip(&inner, &inner_end);
	operators = top_operators_find(builder->grammar, inner, inner_end);
	if (!can_split(builder, &operators)) {
		range_scan(builder, first, end);
	} else if (operators.question) {
		ternary_value_parse(builder, inner, inner_end, &operators);
	} else {
		struct edge_list on_false = conditions_parse(builder, inner, inner_end);

		edges_append(builder, &builder->open, on_false);
	}
	builder_ascend(builder);
}

uint32_t value_node_add(struct graph_builder *builder, enum syntax_kind kind,
			const struct source_token *first, const struct source_token *end,
			const struct source_token *value, const struct source_token *value_end)
{
	uint32_t node = node_begin(builder, kind, first, end);

	value_parse(builder, value, value_end);
	node_finish(builder, node);
	return node;
}

static int relation_of(const struct source_token *token)
{
	static const char *const spellings[] = {
		[COMPARISON_EQUAL] = "==",  [COMPARISON_NOT_EQUAL] = "!=",
		[COMPARISON_LESS] = "<",    [COMPARISON_LESS_EQUAL] = "<=",
		[COMPARISON_GREATER] = ">", [COMPARISON_GREATER_EQUAL] = ">=",
	};

	for (int relation = COMPARISON_EQUAL; relation <= COMPARISON_GREATER_EQUAL; relation++)
		if (token_equals(token, spellings[relation]))
			return relation;
	return COMPARISON_NONE;
}

/* Whether a binary operator is outside brackets, and so outside any `!` at the start. */
static bool has_binary_operator(const struct grammar *grammar, const struct source_token *first,
				const struct source_token *end)
{
	for (const struct source_token *at = first; at < end; at = grammar->skip(at, first, end))
		if ((at->kind == TOKEN_PUNCTUATOR || at->kind == TOKEN_KEYWORD) &&
		    is_binary(at, first, end) && !token_is_one_of(at, ". -> :: !"))
			return true;
	return false;
}

/* The sole comparison at the top of the expression, or NULL. */
static const struct source_token *relation_find(const struct grammar *grammar,
						const struct source_token *first,
						const struct source_token *end)
{
	struct top_operators top = top_operators_find(grammar, first, end);
	const struct source_token *found = NULL;

	if (top.assignment || top.question || top.has_comma || top.has_or || top.has_and)
		return NULL;
	for (const struct source_token *at = first; at < end; at = grammar->skip(at, first, end)) {
		if (!is_binary(at, first, end))
			continue;
		/* Only in C and C++ do the bitwise operators bind less tightly than it. */
		if ((found && relation_of(at)) ||
		    (grammar->has_preprocessor && token_is_one_of(at, "& | ^")))
			return NULL;
		if (relation_of(at))
			found = at;
	}
	return found;
}

struct syntax_comparison comparison_parse(const struct grammar *grammar,
					  const struct source_token *tokens, struct map_span span)
{
	const struct source_token *first = tokens + span.first, *end = first + span.count;
	struct syntax_comparison comparison = { .negated = parentheses_strip(&first, &end) };
	const struct source_token *relation = relation_find(grammar, first, end);

	if (relation) {
		comparison.relation = relation_of(relation);
		comparison.right = (struct map_span){ relation + 1 - tokens, end - relation - 1 };
		end = relation;
	} else if (!has_binary_operator(grammar, first, end)) {
		for (; first < end && is_not(first); first++)
			comparison.negated ^= true;
	}
	comparison.left = (struct map_span){ first - tokens, end - first };
	return comparison;
}
