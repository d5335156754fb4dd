/*
 * The statements of C and C++. Each function takes the first token of its construct and the end of
 * the enclosing block, and gives the token after the construct.
 */
#include "source/syntax/c_parser.h"

#include "source/syntax/macro_definitions.h"

#define STATEMENT_KEYWORDS \
	"if else for while do switch case default return co_return goto break continue try catch"

/* The switch that a case label belongs to. */
struct c_switch {
	uint32_t dispatch; /* the node that its cases leave from */
	bool has_default;
};

struct c_parser {
	struct graph_builder *builder;
	struct c_switch *in_switch;
	bool awaits_else; /* an `else` after this statement belongs to an enclosing `if` */
};

static const struct source_token *statement_parse(struct c_parser parser,
						  const struct source_token *at,
						  const struct source_token *end);

static bool is_directive(const struct source_token *token)
{
	return token->kind == TOKEN_IF || token->kind == TOKEN_ELSE || token->kind == TOKEN_ENDIF;
}

static bool is_statement_keyword(const struct source_token *token)
{
	return token->kind == TOKEN_KEYWORD && token_is_one_of(token, STATEMENT_KEYWORDS);
}

static bool ends_statements(const struct source_token *at, const struct source_token *end)
{
	return at >= end || at->kind == TOKEN_ELSE || at->kind == TOKEN_ENDIF;
}

static const struct source_token *statements_parse(struct c_parser parser,
						   const struct source_token *at,
						   const struct source_token *end)
{
	parser.awaits_else = false;
	while (!ends_statements(at, end) && !parser.builder->failed_at)
		at = statement_parse(parser, at, end);
	return at;
}

static const struct source_token *block_parse(struct c_parser parser,
					      const struct source_token *open)
{
	const struct source_token *close = open + open->match;
	const struct source_token *at = statements_parse(parser, open + 1, close);

	if (at != close)
		builder_fail(parser.builder, at, NULL, "has an #if that divides a statement");
	return close + 1;
}

void c_statement_expression_parse(struct graph_builder *builder, const struct source_token *open)
{
	block_parse((struct c_parser){ .builder = builder }, open);
}

/* The arms of an #if of which any may have been compiled. */
static const struct source_token *alternatives_parse(struct c_parser parser,
						     const struct source_token *at,
						     const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	uint32_t fork = join_add(builder);
	struct edge_list done = { 0 };

	do {
		builder->open = edge_new(builder, fork, SYNTAX_EDGE_NEXT);
		at = statements_parse(parser, at + 1, end);
		edges_append(builder, &done, edges_take(builder));
	} while (at < end && at->kind == TOKEN_ELSE && !builder->failed_at);
	builder->open = done;
	if (at >= end)
		return builder_fail(builder, at, end, "has an #if that divides a statement");
	return at + 1;
}

/* The semicolon that ends the statement, or where it stops if a macro supplies that. */
static const struct source_token *semicolon_find(const struct c_parser *parser,
						 const struct source_token *first,
						 const struct source_token *end)
{
	const struct source_token *at = first;

	while (at < end && !token_equals(at, ";") && !is_directive(at) && !is_statement_keyword(at))
		at = parser->builder->grammar->skip(at, first, end);
	return MIN(at, end);
}

static const struct source_token *semicolon_skip(const struct source_token *at,
						 const struct source_token *end)
{
	return at + (at < end && token_equals(at, ";"));
}

/* A declaration or an expression, from `value` to `value_end`, as a node from `first` to `end`. */
static void simple_node_add(struct graph_builder *builder, enum syntax_kind kind,
			    const struct source_token *first, const struct source_token *end,
			    const struct source_token *value, const struct source_token *value_end)
{
	enum c_effect effect = c_statement_effect(builder->grammar, value, value_end);

	if (effect == C_EFFECT_NONE) {
		node_add(builder, SYNTAX_DECLARATION, first, end);
		return;
	}

	uint32_t node = node_begin(builder, kind, first, end);

	if (effect == C_EFFECT_POSSIBLE)
		node_flag(builder, SYNTAX_MAY_BE_EMPTY);
	/* A name that stands alone, or before a statement with no semicolon between. */
	if (value_end[-1].kind == TOKEN_IDENTIFIER &&
	    (value + 1 == value_end || !token_equals(value_end, ";")) && kind == SYNTAX_STATEMENT)
		node_flag(builder, SYNTAX_MAY_BE_MACRO);
	value_parse(builder, value, value_end);
	node_finish(builder, node);
}

/* The parenthesised part of an `if`, `while` or `switch`. */
struct c_heading {
	const struct source_token *first, *end; /* the text that is left for its node */
	const struct source_token *expression, *expression_end;
};

/* Adds the node of a C++ init-statement. A macro may supply the parentheses: `if EQUAL(a, b)`. */
static bool heading_read(struct graph_builder *builder, const struct source_token *first,
			 const struct source_token *at, const struct source_token *end,
			 struct c_heading *heading)
{
	if (at < end && token_equals(at, "(")) {
		const struct source_token *close = at + at->match;
		const struct source_token *semicolon = tokens_find(at + 1, close, ";");

		*heading = (struct c_heading){ first, close + 1, at + 1, close };
		if (semicolon == close)
			return true;
		simple_node_add(builder, SYNTAX_STATEMENT, first, semicolon + 1, at + 1, semicolon);
		heading->first = heading->expression = semicolon + 1;
		return true;
	}

	const struct source_token *name = at + token_is_one_of(at, "! not");

	if (name >= end || name->kind != TOKEN_IDENTIFIER) {
		builder_fail(builder, first, NULL, "lacks the parentheses of a statement");
		return false;
	}

	const struct source_token *after =
		token_equals(name + 1, "(") ? token_skip(name + 1) : name + 1;

	*heading = (struct c_heading){ first, after, at, after };
	return true;
}

static struct edge_list heading_test_parse(struct graph_builder *builder,
					   const struct c_heading *heading)
{
	return test_parse(builder, heading->first, heading->end, heading->expression,
			  heading->expression_end);
}

static const struct source_token *attributes_skip(const struct source_token *at,
						  const struct source_token *end)
{
	while (at < end && token_equals(at, "[") && token_equals(at + 1, "["))
		at = token_skip(at);
	return at;
}

/* A chain of `else if` is a loop here, so that its length is not limited. */
static const struct source_token *if_parse(struct c_parser parser, const struct source_token *at,
					   const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct c_parser then = parser;
	uint32_t guard = builder->guard;
	struct edge_list done = { 0 };
	struct c_heading heading;

	then.awaits_else = true;
	for (;;) {
		bool is_constexpr = token_equals(at + 1, "constexpr");

		if (!heading_read(builder, at, at + 1 + is_constexpr, end, &heading))
			return end;

		struct edge_list on_false = heading_test_parse(builder, &heading);

		if (is_constexpr || token_equals(heading.end - 1, "consteval"))
			for (uint32_t i = builder->guard; i < builder->graph->nodes->len; i++)
				builder_node(builder, i)->flags |= SYNTAX_CONSTANT;
		at = statement_parse(then, heading.end, end);
		edges_append(builder, &done, builder->open);
		builder->open = on_false;
		if (at >= end || !token_equals(at, "else"))
			break;
		if (!token_equals(++at, "if")) {
			at = statement_parse(parser, at, end);
			break;
		}
	}
	edges_append(builder, &builder->open, done);
	builder->guard = guard;
	return at;
}

static const struct source_token *while_parse(struct c_parser parser, const struct source_token *at,
					      const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP };
	uint32_t loop = node_add(builder, SYNTAX_LOOP, at, at + 1);
	struct c_heading heading;

	if (!heading_read(builder, at + 1, at + 1, end, &heading))
		return end;
	jump_scope_enter(builder, &scope);
	builder->loop = loop;

	struct edge_list exits = heading_test_parse(builder, &heading);

	at = statement_parse(parser, heading.end, end);
	loop_leave(builder, loop + 1, exits);
	return at;
}

/* Adds a SYNTAX_LOOP_NEXT that becomes the guard, and gives its false edge. */
static struct edge_list loop_next_add(struct graph_builder *builder,
				      const struct source_token *first,
				      const struct source_token *end, uint16_t flags)
{
	uint32_t node = node_begin(builder, SYNTAX_LOOP_NEXT, first, end);

	node_flag(builder, flags);
	expression_scan(builder, (struct expression_context){ .first = first, .end = end });
	node_finish(builder, node);
	builder->guard = node;
	return node_branch(builder);
}

static const struct source_token *do_parse(struct c_parser parser, const struct source_token *at,
					   const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP };
	uint32_t loop = node_add(builder, SYNTAX_LOOP, at, at + 1);
	struct edge_list exits = { 0 };
	struct c_heading heading;

	jump_scope_enter(builder, &scope);
	builder->loop = loop;

	uint32_t top = join_add(builder);

	parser.awaits_else = false;
	at = statement_parse(parser, at + 1, end);
	edges_append(builder, &builder->open, scope.continues);
	scope.continues = (struct edge_list){ 0 };

	/* A macro may stand for the `while`. */
	bool has_while = at < end && token_equals(at, "while");

	if (heading_read(builder, at, at + has_while, end, &heading)) {
		exits = has_while ? heading_test_parse(builder, &heading)
				  : loop_next_add(builder, at, heading.end, SYNTAX_MAY_BE_MACRO);
		at = semicolon_skip(heading.end, end);
	}
	loop_leave(builder, top, exits);
	return at;
}

/* Adds the test and the step of a `for`, leaves the way into the body open, and gives the exits. */
static struct edge_list for_clauses_parse(struct graph_builder *builder,
					  const struct source_token *test,
					  const struct source_token *semicolon,
					  const struct source_token *close, uint32_t *again)
{
	uint32_t top = *again = builder->graph->nodes->len;
	struct edge_list exits = { 0 };

	if (test == semicolon)
		join_add(builder);
	else
		exits = test_parse(builder, test, semicolon + 1, test, semicolon);
	if (semicolon + 1 != close) {
		struct edge_list into_body = edges_take(builder);

		*again = value_node_add(builder, SYNTAX_LOOP_STEP, semicolon + 1, close + 1,
					semicolon + 1, close);
		edges_connect(builder, builder->open, top);
		builder->open = into_body;
	}
	return exits;
}

static const struct source_token *for_parse(struct c_parser parser, const struct source_token *at,
					    const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	const struct source_token *open =
		at + 1 + (at[1].kind == TOKEN_IDENTIFIER || token_equals(at + 1, "co_await"));

	if (open >= end || !token_equals(open, "("))
		return builder_fail(builder, at, end, "lacks the parentheses of a statement");

	const struct source_token *close = open + open->match, *rest = open + 1;
	const struct source_token *semicolon = tokens_find(rest, close, ";");
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP };
	uint32_t loop = node_add(builder, SYNTAX_LOOP, at, rest), again;
	struct edge_list exits;

	if (semicolon != close) {
		if (semicolon != rest)
			simple_node_add(builder, SYNTAX_LOOP_INIT, rest, semicolon + 1, rest,
					semicolon);
		rest = semicolon + 1;
		semicolon = tokens_find(rest, close, ";");
	}
	jump_scope_enter(builder, &scope);
	builder->loop = loop;
	if (semicolon != close) {
		exits = for_clauses_parse(builder, rest, semicolon, close, &again);
	} else { /* over a range, or a macro supplies the clauses */
		exits = loop_next_add(builder, rest, close + 1,
				      tokens_find(rest, close, ":") == close ? SYNTAX_MAY_BE_MACRO
									     : 0);
		again = builder_node(builder, builder->guard)->finish;
	}
	at = statement_parse(parser, close + 1, end);
	loop_leave(builder, again, exits);
	return at;
}

static const struct source_token *
switch_parse(struct c_parser parser, const struct source_token *at, const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct jump_scope scope = { .kind = JUMP_SCOPE_SWITCH };
	struct c_heading heading;

	if (!heading_read(builder, at, at + 1, end, &heading))
		return end;

	uint32_t node = value_node_add(builder, SYNTAX_SWITCH, heading.first, heading.end,
				       heading.expression, heading.expression_end);
	struct c_switch own = { .dispatch = builder_node(builder, node)->finish };

	edges_take(builder);
	jump_scope_enter(builder, &scope);
	builder->guard = node;
	parser.in_switch = &own;
	at = statement_parse(parser, heading.end, end);
	if (!own.has_default)
		edges_append(builder, &builder->open,
			     edge_new(builder, own.dispatch, SYNTAX_EDGE_FALSE));
	jump_scope_leave(builder);
	return at;
}

static const struct source_token *jump_parse(struct c_parser parser, const struct source_token *at,
					     const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	const struct source_token *semicolon = semicolon_find(&parser, at + 1, end);
	const struct source_token *after = semicolon_skip(semicolon, end);
	bool returns = token_is_one_of(at, "return co_return");
	uint32_t node = value_node_add(builder, returns ? SYNTAX_RETURN : SYNTAX_JUMP, at, after,
				       at + 1, semicolon);

	if (token_equals(at, "co_return"))
		builder_node(builder, SYNTAX_ENTRY_NODE)->flags |= SYNTAX_SUSPENDS;
	if (returns) {
		jump_return(builder);
	} else if (token_equals(at, "break")) {
		jump_break(builder, node, NULL);
	} else if (token_equals(at, "continue")) {
		jump_continue(builder, node, NULL);
	} else if (token_equals(at, "goto")) {
		jump_goto(builder, node, edges_take(builder), at + 2 == semicolon ? at + 1 : NULL);
	} else {
		builder_node(builder, node)->flags |= SYNTAX_THROWS;
		open_edge_set_kind(builder, SYNTAX_EDGE_EXCEPTION);
		/* In a `try` block it has such an edge already. */
		if (!builder->handlers)
			jump_throw(builder, builder->open);
		edges_take(builder);
	}
	return after;
}

/* The handlers that start at `at`, which `thrown` leads to. */
static const struct source_token *handlers_parse(struct c_parser parser,
						 const struct source_token *at,
						 const struct source_token *end,
						 struct edge_list thrown)
{
	struct graph_builder *builder = parser.builder;
	struct edge_list done = edges_take(builder);
	bool catches_all = false;

	builder->open = thrown;

	uint32_t dispatch = join_add(builder), guard = builder->guard;

	while (at < end && token_equals(at, "catch") && token_equals(at + 1, "(") &&
	       !builder->failed_at) {
		catches_all |= token_equals(at + 2, "...");
		builder->open = edge_new(builder, dispatch, SYNTAX_EDGE_CASE);
		builder->guard = guard;
		builder->guard = node_add(builder, SYNTAX_ARM, at, token_skip(at + 1));
		at = statement_parse(parser, token_skip(at + 1), end);
		edges_append(builder, &done, builder->open);
	}
	if (!catches_all)
		jump_throw(builder, edge_new(builder, dispatch, SYNTAX_EDGE_EXCEPTION));
	builder->open = done;
	builder->guard = guard;
	return at;
}

static const struct source_token *try_parse(struct c_parser parser, const struct source_token *at,
					    const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct edge_list thrown = { 0 }, *outer = builder->handlers;

	builder->handlers = &thrown;
	/* This edge keeps the handlers of an empty block in the graph. */
	thrown = edge_new(builder, join_add(builder), SYNTAX_EDGE_EXCEPTION);
	at = statement_parse(parser, at + 1, end);
	builder->handlers = outer;
	return handlers_parse(parser, at, end, thrown);
}

/* The labels of an `asm goto` are the names that end its operands. */
static const struct source_token *asm_parse(struct c_parser parser, const struct source_token *at,
					    const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	const struct source_token *open = tokens_find(at, end, "( ;");

	if (open == end || open->kind != TOKEN_OPEN)
		return builder_fail(builder, at, end, "lacks the parentheses of a statement");

	const struct source_token *after = semicolon_skip(token_skip(open), end);
	uint32_t node = node_add(builder, SYNTAX_STATEMENT, at, after);

	if (tokens_find(at, open, "goto") == open)
		return after;
	for (const struct source_token *label = open + open->match - 1;
	     label->kind == TOKEN_IDENTIFIER; label -= 2) {
		jump_goto(builder, node, edge_new(builder, node, SYNTAX_EDGE_EARLY), label);
		if (!token_equals(label - 1, ","))
			break;
	}
	return after;
}

/* The column as an editor shows it, with tabs of 8. */
static uint32_t display_column(const struct source_token *token)
{
	uint32_t column = 0;

	for (const char *at = token->text - (token->start.column - 1); at < token->text; at++)
		column = *at == '\t' ? (column | 7) + 1 : column + 1;
	return column;
}

/* The token after NAME or NAME(...). */
static const struct source_token *macro_end(const struct source_token *name)
{
	return token_equals(name + 1, "(") ? token_skip(name + 1) : name + 1;
}

static bool is_block(const struct c_parser *parser, const struct source_token *open)
{
	return token_equals(open, "{") &&
	       (parser->builder->grammar == &c_grammar || token_equals(open - 1, ")") ||
		open->has_semicolon || token_skip(open)->kind != TOKEN_PUNCTUATOR);
}

enum macro_use {
	MACRO_USE_NONE,	     /* the name starts an ordinary declaration or expression */
	MACRO_USE_STATEMENT, /* it is a whole statement, with no semicolon */
	MACRO_USE_HEADING,   /* the next statement is its body */
};

/* The grammar allows neither use, so the layout is all that tells them apart. */
static enum macro_use macro_use_of(const struct c_parser *parser, const struct source_token *name,
				   const struct source_token *end)
{
	const struct source_token *next = macro_end(name);
	bool has_arguments = next != name + 1;

	if (next >= end || is_directive(next))
		return MACRO_USE_NONE;
	if (is_block(parser, next))
		return MACRO_USE_HEADING;
	if (token_is_one_of(next, "else case default"))
		return MACRO_USE_NONE;
	if (next->start.line == next[-1].end.line) {
		bool has_body = is_statement_keyword(next) ||
				(next->kind == TOKEN_IDENTIFIER && token_equals(next + 1, "(") &&
				 has_arguments && is_block(parser, macro_end(next)));

		return has_body && has_arguments ? MACRO_USE_HEADING : MACRO_USE_NONE;
	}
	if (next->kind != TOKEN_IDENTIFIER && next->kind != TOKEN_KEYWORD &&
	    next->kind != TOKEN_TYPE_KEYWORD &&
	    !(has_arguments && token_is_one_of(next, "* ++ --")))
		return MACRO_USE_NONE;
	if (has_arguments && next->kind == TOKEN_IDENTIFIER && token_equals(next + 1, "(") &&
	    is_block(parser, macro_end(next)))
		return MACRO_USE_HEADING;
	if (display_column(next) <= display_column(name))
		return MACRO_USE_STATEMENT;
	return has_arguments || is_statement_keyword(next) ? MACRO_USE_HEADING : MACRO_USE_NONE;
}

/* It may be a loop, an `if` or a `switch`, and the edges allow for each. */
static const struct source_token *macro_heading_parse(struct c_parser parser,
						      const struct source_token *at,
						      const struct source_token *body,
						      const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP };

	jump_scope_enter(builder, &scope);
	builder->loop = builder->graph->nodes->len;

	struct edge_list exits = loop_next_add(builder, at, body, SYNTAX_MAY_BE_MACRO);
	uint32_t node = builder->guard;
	struct c_switch own = { .dispatch = builder_node(builder, node)->finish };

	parser.in_switch = parser.in_switch ?: &own;
	at = statement_parse(parser, body, end);
	if (at >= end || !token_equals(at, "else") || parser.awaits_else) {
		loop_leave(builder, node, exits);
		return at;
	}

	struct edge_list done = edges_take(builder);

	edges_append(builder, &done, scope.breaks);
	scope.breaks = (struct edge_list){ 0 };
	loop_leave(builder, node, exits);
	builder->guard = node;
	at = statement_parse(parser, at + 1, end);
	builder->guard = scope.outer_guard;
	edges_append(builder, &builder->open, done);
	return at;
}

/* The braces after `int f(void)` or `A B(x)`, where no initialiser or class comes first. */
static const struct source_token *trailing_block_find(const struct c_parser *parser,
						      const struct source_token *first,
						      const struct source_token *end)
{
	for (const struct source_token *at = first; at < end;
	     at = parser->builder->grammar->skip(at, first, end)) {
		if (token_is_one_of(at, "= ; new") || is_statement_keyword(at) || is_directive(at))
			break;
		if (!token_equals(at, "{"))
			continue;

		const struct source_token *callee = at - 1 + at[-1].match - 1;

		if (at > first && token_equals(at - 1, ")") && callee >= first &&
		    callee->kind == TOKEN_IDENTIFIER &&
		    !token_is_one_of(callee - 1, "struct class"))
			return at;
		break;
	}
	return NULL;
}

static const struct source_token *
simple_parse(struct c_parser parser, const struct source_token *at, const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	enum macro_use use =
		at->kind == TOKEN_IDENTIFIER ? macro_use_of(&parser, at, end) : MACRO_USE_NONE;

	if (use == MACRO_USE_HEADING &&
	    macro_role_of(builder->query->macros, at) == MACRO_ROLE_SWITCH)
		return switch_parse(parser, at, end);
	if (use == MACRO_USE_HEADING)
		return macro_heading_parse(parser, at, macro_end(at), end);

	const struct source_token *block = use ? NULL : trailing_block_find(&parser, at, end);

	if (block && at->kind != TOKEN_TYPE_KEYWORD)
		return macro_heading_parse(parser, at, block, end);
	if (block) { /* GNU C's nested function */
		uint32_t node = node_begin(builder, SYNTAX_DECLARATION, at, token_skip(block));

		closure_add(builder, block, token_skip(block));
		node_finish(builder, node);
		return token_skip(block);
	}

	const struct source_token *semicolon =
		use ? macro_end(at) : semicolon_find(&parser, at, end);

	if (semicolon == at)
		return builder_fail(builder, at, end, "has a keyword that continues no statement");
	simple_node_add(builder, SYNTAX_STATEMENT, at, semicolon_skip(semicolon, end), at,
			semicolon);
	return semicolon_skip(semicolon, end);
}

static const struct source_token *case_colon_find(const struct source_token *at,
						  const struct source_token *end)
{
	int open_questions = 0;

	for (; at < end && !token_equals(at, ";"); at = token_skip(at)) {
		if (token_equals(at, ":") && !open_questions--)
			return at;
		open_questions += token_equals(at, "?");
	}
	return NULL;
}

/* In a switch, `NAME:` may stand for a list of cases. Headers are searched only for a name in
 * capitals. */
static bool label_is_case_macro(struct c_parser parser, const struct source_token *name)
{
	const struct macro_context *macros = parser.builder->query->macros;

	return parser.in_switch && macros && token_is_in_capitals(name) &&
	       macro_jumps(macros, name->text, name->length);
}

/* Gives `at` if no label is there. `NAME(...):` is a macro that makes a case label. */
static const struct source_token *label_parse(struct c_parser parser, const struct source_token *at,
					      const struct source_token *end)
{
	struct graph_builder *builder = parser.builder;
	const struct source_token *colon;

	if (at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, ":") &&
	    !label_is_case_macro(parser, at)) {
		node_add(builder, SYNTAX_LABEL, at, at + 2);
		return at + 2;
	}
	if (at->kind == TOKEN_IDENTIFIER && token_equals(macro_end(at), ":"))
		colon = macro_end(at);
	else if (parser.in_switch && at->kind == TOKEN_IDENTIFIER &&
		 !token_equals(macro_end(at), ";") && token_equals(at + 1, "(") &&
		 macro_role_of(builder->query->macros, at) == MACRO_ROLE_CASE)
		colon = macro_end(at) - 1;
	else if (!token_is_one_of(at, "case default"))
		return at;
	else if (!(colon = case_colon_find(at, end)))
		return builder_fail(builder, at, end, "has a case label with no colon");
	if (parser.in_switch) {
		parser.in_switch->has_default |= token_equals(at, "default");
		edges_append(builder, &builder->open,
			     edge_new(builder, parser.in_switch->dispatch, SYNTAX_EDGE_CASE));
	}

	uint32_t arm = node_add(builder, SYNTAX_ARM, at, colon + 1);

	if (!parser.in_switch || at->kind == TOKEN_IDENTIFIER)
		builder_node(builder, arm)->flags |= SYNTAX_MAY_BE_MACRO;
	return colon + 1;
}

static const struct source_token *unlabelled_parse(struct c_parser parser,
						   const struct source_token *at,
						   const struct source_token *end)
{
	static const struct {
		const char *keywords;
		const struct source_token *(*parse)(struct c_parser parser,
						    const struct source_token *at,
						    const struct source_token *end);
	} forms[] = {
		{ "if", if_parse },   { "return goto break continue co_return throw", jump_parse },
		{ "for", for_parse }, { "while", while_parse },
		{ "do", do_parse },   { "switch", switch_parse },
		{ "try", try_parse }, { "asm __asm __asm__", asm_parse },
	};

	if (token_equals(at, ";"))
		return at + 1;
	if (token_equals(at, "{"))
		return block_parse(parser, at);
	if (at->kind == TOKEN_IF)
		return alternatives_parse(parser, at, end);
	for (size_t i = 0; at->kind == TOKEN_KEYWORD && i < G_N_ELEMENTS(forms); i++)
		if (token_is_one_of(at, forms[i].keywords))
			return forms[i].parse(parser, at, end);
	/* A macro stood for its `try`. */
	if (at->kind == TOKEN_KEYWORD && token_equals(at, "catch") && token_equals(at + 1, "("))
		return macro_heading_parse(parser, at, macro_end(at), end);
	return simple_parse(parser, at, end);
}

static const struct source_token *statement_parse(struct c_parser parser,
						  const struct source_token *at,
						  const struct source_token *end)
{
	if (!builder_descend(parser.builder, at))
		return end;
	for (const struct source_token *before = end; at != before && !ends_statements(at, end);) {
		before = at;
		at = attributes_skip(at, end);
		if (at < end)
			at = label_parse(parser, at, end);
	}
	if (!ends_statements(at, end))
		at = unlabelled_parse(parser, at, end);
	builder_ascend(parser.builder);
	return parser.builder->failed_at ? end : at;
}

static void initializers_parse(struct graph_builder *builder, const struct source_token *at,
			       const struct source_token *body)
{
	while (at < body) {
		const struct source_token *first = at;

		while (at < body && !token_equals(at, ","))
			at = cxx_skip(at, first, body);
		if (at > first)
			value_node_add(builder, SYNTAX_INITIALIZER, first, at, first, at);
		at++;
	}
}

static const struct source_token *c_function_parse(struct graph_builder *builder,
						   const struct definition *definition)
{
	struct c_parser parser = { .builder = builder };
	const struct source_token *first = definition_first(definition);
	const struct source_token *end = definition_end(definition);
	const struct source_token *body = statement_graph_token(builder->graph, definition->body);
	struct edge_list thrown = { 0 };

	builder->parent = node_add(builder, SYNTAX_ENTRY, first, body + 1);
	if (token_skip(body) != end) { /* a function-try-block */
		builder->handlers = &thrown;
		thrown = edge_new(builder, SYNTAX_ENTRY_NODE, SYNTAX_EDGE_EXCEPTION);
	}
	if (builder->grammar == &cxx_grammar)
		initializers_parse(builder, tokens_find(first, body, ":") + 1, body);
	builder->parent = MAP_NONE;
	block_parse(parser, body);
	builder->handlers = NULL;
	if (thrown.first && handlers_parse(parser, token_skip(body), end, thrown) != end)
		builder_fail(builder, end - 1, NULL, "has text after the function's handlers");
	return end - 1;
}

const struct grammar c_grammar = { .find = c_definitions_find,
				   .parse = c_function_parse,
				   .skip = c_skip,
				   .scan = c_scan,
				   .has_preprocessor = true };

const struct grammar cxx_grammar = { .find = c_definitions_find,
				     .parse = c_function_parse,
				     .skip = cxx_skip,
				     .scan = c_scan,
				     .has_preprocessor = true };
