/*
 * Go. The tokenizer has inserted the semicolons. Each function takes the first token of its
 * construct and the end of the enclosing block, and gives the token after the construct.
 */
#include "source/syntax/expression_parser.h"

/* Tokens outside brackets between `func` and the body. */
#define MAX_SIGNATURE_TOKENS 64

/* A `switch` or `select` whose clauses are being read. */
struct go_switch {
	uint32_t node;
	uint32_t default_arm; /* or MAP_NONE */
	bool has_conditions;  /* it has no tag, so each case is a test */
	struct edge_list unmatched, falling, done;
};

static const struct source_token *statement_parse(struct graph_builder *builder,
						  const struct source_token *at,
						  const struct source_token *end);

static bool opens_type_body(const struct source_token *open)
{
	return token_is_one_of(open - 1, "struct interface");
}

/* The body after the signature that this `func` starts, or NULL if it is only a type. */
static const struct source_token *function_body(const struct source_token *at,
						const struct source_token *end)
{
	/* It is the result or the element of another type. */
	if (token_is_one_of(at - 1, ") ] chan"))
		return NULL;
	for (int i = 0; i < MAX_SIGNATURE_TOKENS && at < end; i++, at = token_skip(at)) {
		if (token_equals(at, "{") && !opens_type_body(at))
			return at;
		if (at->kind == TOKEN_CLOSE ||
		    (at->kind == TOKEN_PUNCTUATOR && !token_is_one_of(at, ". * <-")))
			break;
	}
	return NULL;
}

static const struct source_token *go_skip(const struct source_token *at,
					  const struct source_token *first G_GNUC_UNUSED,
					  const struct source_token *end)
{
	return token_skip(token_equals(at, "func") ? function_body(at, end) ?: at : at);
}

static const struct source_token *go_scan(struct graph_builder *builder,
					  const struct source_token *at,
					  struct expression_context *context)
{
	const struct source_token *body =
		token_equals(at, "func") ? function_body(at, context->end) : NULL;

	if (body) {
		closure_add(builder, body, token_skip(body));
		return token_skip(body);
	}
	if (token_equals(at, "{") && opens_type_body(at))
		return token_skip(at);
	/* The call that ends a `go` or `defer` statement is made later. */
	if (at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, "(") &&
	    token_skip(at + 1) == context->end && token_is_one_of(context->first, "go defer"))
		return at + 1;
	return NULL;
}

/*
 * The block after the heading that `keyword` starts. A composite literal there must be in
 * parentheses, unless its type starts with "[", `map` or `struct`.
 */
static const struct source_token *body_find(const struct source_token *keyword,
					    const struct source_token *end)
{
	bool in_type = false;

	for (const struct source_token *at = keyword + 1; at < end; at = go_skip(at, at, end)) {
		if (token_equals(at, "{") && !opens_type_body(at)) {
			if (!in_type)
				return at;
			in_type = false;
		} else if (token_is_one_of(at, "map struct") ||
			   (token_equals(at, "[") && !token_ends_operand(at - 1))) {
			in_type = true;
		} else if (token_equals(at, "(") && !token_equals(at - 1, "func")) {
			in_type = false; /* a conversion */
		}
	}
	return NULL;
}

static const struct source_token *block_parse(struct graph_builder *builder,
					      const struct source_token *open)
{
	const struct source_token *at = open + 1, *end = open + open->match;

	while (at < end)
		at = statement_parse(builder, at, end);
	return end + 1;
}

/* Adds the heading's init statement, if it has one, and gives the token after that or `keyword`. */
static const struct source_token *init_parse(struct graph_builder *builder,
					     const struct source_token *keyword,
					     const struct source_token *body)
{
	const struct source_token *semicolon = tokens_find(keyword, body, ";");

	if (semicolon == body)
		return keyword;
	if (semicolon > keyword + 1)
		value_node_add(builder, SYNTAX_STATEMENT, keyword, semicolon, keyword + 1,
			       semicolon);
	return semicolon + 1;
}

static const struct source_token *if_parse(struct graph_builder *builder,
					   const struct source_token *at,
					   const struct source_token *end)
{
	uint32_t guard = builder->guard;
	struct edge_list done = { 0 };

	while (!builder->failed_at) {
		const struct source_token *body = body_find(at, end);

		if (!body)
			return builder_fail(builder, at, end, "has an `if` with no block");

		const struct source_token *first = init_parse(builder, at, body);
		struct edge_list on_false =
			test_parse(builder, first, body, first + (first == at), body);

		at = block_parse(builder, body);
		edges_append(builder, &done, builder->open);
		builder->open = on_false;
		if (at >= end || !token_equals(at, "else"))
			break;
		if (token_equals(++at, "if"))
			continue;
		if (!token_equals(at, "{"))
			return builder_fail(builder, at, end, "has an `else` with no block");
		at = block_parse(builder, at);
		break;
	}
	edges_append(builder, &builder->open, done);
	builder->guard = guard;
	return at;
}

static void for_parse(struct graph_builder *builder, const struct source_token *label,
		      const struct source_token *keyword, const struct source_token *body)
{
	const struct source_token *test = keyword + 1, *test_end = tokens_find(test, body, ";");
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP, .label = label };
	uint32_t loop = node_add(builder, SYNTAX_LOOP, keyword, keyword + 1);
	struct edge_list exits = { 0 };

	if (test_end != body) {
		if (test_end != test)
			value_node_add(builder, SYNTAX_LOOP_INIT, test, test_end, test, test_end);
		test = test_end + 1;
		test_end = tokens_find(test, body, ";");
	}
	jump_scope_enter(builder, &scope);
	builder->loop = loop;

	uint32_t again = builder->graph->nodes->len;

	if (test == test_end) {
		join_add(builder);
	} else if (tokens_find(test, test_end, "range") == test_end) {
		exits = test_parse(builder, test, test_end, test, test_end);
	} else {
		builder->guard =
			value_node_add(builder, SYNTAX_LOOP_NEXT, test, test_end, test, test_end);
		again = builder_node(builder, builder->guard)->finish;
		exits = node_branch(builder);
	}
	if (test_end + 1 < body) {
		struct edge_list into_body = edges_take(builder);
		uint32_t step = value_node_add(builder, SYNTAX_LOOP_STEP, test_end + 1, body,
					       test_end + 1, body);

		edges_connect(builder, builder->open, again);
		builder->open = into_body;
		again = step;
	}
	block_parse(builder, body);
	loop_leave(builder, again, exits);
}

/* `case a, b:` in a switch with no tag is the test `a || b`. */
static void case_test_parse(struct graph_builder *builder, struct go_switch *clauses,
			    const struct source_token *keyword, const struct source_token *colon)
{
	struct edge_list matched = { 0 };

	builder->open = clauses->unmatched;

	uint32_t test = builder->parent = node_add(builder, SYNTAX_TEST, keyword, colon + 1);

	for (const struct source_token *at = keyword, *comma; at < colon; at = comma) {
		comma = tokens_find(at + 1, colon, ",");

		struct edge_list on_false = conditions_parse(builder, at + 1, comma);

		edges_append(builder, &matched, builder->open);
		builder->open = on_false;
	}
	clauses->unmatched = builder->open;
	builder->open = matched;
	builder->parent = builder_node(builder, test)->parent;
	builder->guard = test;
}

static const struct source_token *clause_parse(struct graph_builder *builder,
					       struct go_switch *clauses,
					       const struct source_token *at,
					       const struct source_token *end)
{
	const struct source_token *colon = tokens_find(at, end, ":");
	bool is_default = token_equals(at, "default");

	if (colon == end || !(is_default || token_equals(at, "case")))
		return builder_fail(builder, at, end, "has a statement outside any case");
	builder->guard = clauses->node;
	if (clauses->has_conditions && !is_default) {
		case_test_parse(builder, clauses, at, colon);
	} else {
		if (!clauses->has_conditions)
			builder->open =
				edge_new(builder, builder_node(builder, clauses->node)->finish,
					 SYNTAX_EDGE_CASE);

		uint32_t arm = node_begin(builder, SYNTAX_ARM, at, colon + 1);

		expression_scan(builder, (struct expression_context){ .first = at + 1,
								      .end = colon,
								      .is_conditional = true });
		node_finish(builder, arm);
		if (is_default)
			clauses->default_arm = arm;
	}
	edges_append(builder, &builder->open, clauses->falling);
	clauses->falling = (struct edge_list){ 0 };
	for (at = colon + 1; at < end && !token_is_one_of(at, "case default");) {
		/* It may have a label. */
		if (at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, ":") &&
		    token_equals(at + 2, "fallthrough")) {
			node_add(builder, SYNTAX_LABEL, at, at + 2);
			at += 2;
		}
		if (token_equals(at, "fallthrough")) {
			node_add(builder, SYNTAX_JUMP, at, at + 1);
			edges_append(builder, &clauses->falling, edges_take(builder));
			at++;
		} else {
			at = statement_parse(builder, at, end);
		}
	}
	edges_append(builder, &clauses->done, edges_take(builder));
	return at;
}

static void switch_parse(struct graph_builder *builder, const struct source_token *label,
			 const struct source_token *keyword, const struct source_token *body)
{
	const struct source_token *first = init_parse(builder, keyword, body);
	const struct source_token *tag = first + (first == keyword), *end = body + body->match;
	bool is_select = token_equals(keyword, "select");
	struct jump_scope scope = { .kind = JUMP_SCOPE_SWITCH, .label = label };
	struct go_switch clauses = { .default_arm = MAP_NONE,
				     .has_conditions = tag == body && !is_select };

	clauses.node = value_node_add(builder, SYNTAX_SWITCH, first, body + 1, tag, body);
	if (!clauses.has_conditions)
		open_edge_set_kind(builder, SYNTAX_EDGE_FALSE);
	clauses.unmatched = edges_take(builder);
	jump_scope_enter(builder, &scope);
	for (const struct source_token *at = body + 1; at < end && !builder->failed_at;)
		at = clause_parse(builder, &clauses, at, end);
	builder->open = clauses.done;
	/* A `select` with no default waits until a case is ready. */
	if (clauses.default_arm == MAP_NONE && !is_select)
		edges_append(builder, &builder->open, clauses.unmatched);
	else if (clauses.has_conditions)
		edges_connect(builder, clauses.unmatched, clauses.default_arm);
	jump_scope_leave(builder);
}

static void simple_parse(struct graph_builder *builder, const struct source_token *at,
			 const struct source_token *end)
{
	const struct source_token *label = at + 1 < end ? at + 1 : NULL;

	if (token_is_one_of(at, "const type")) {
		node_add(builder, SYNTAX_DECLARATION, at, end);
	} else if (token_equals(at, "return")) {
		value_node_add(builder, SYNTAX_RETURN, at, end, at + 1, end);
		jump_return(builder);
	} else if (token_equals(at, "break")) {
		jump_break(builder, node_add(builder, SYNTAX_JUMP, at, end), label);
	} else if (token_equals(at, "continue")) {
		jump_continue(builder, node_add(builder, SYNTAX_JUMP, at, end), label);
	} else if (token_equals(at, "goto")) {
		uint32_t node = node_add(builder, SYNTAX_JUMP, at, end);

		jump_goto(builder, node, edges_take(builder), label);
	} else if (token_is_one_of(at, "else case default fallthrough")) {
		builder_fail(builder, at, end, "has a keyword that continues no statement");
	} else {
		value_node_add(builder, SYNTAX_STATEMENT, at, end, at, end);
		if (token_equals(at, "defer"))
			builder->closing_flags |= SYNTAX_DEFERS;
	}
}

static const struct source_token *labelled_parse(struct graph_builder *builder,
						 const struct source_token *at,
						 const struct source_token *end)
{
	const struct source_token *label = NULL;

	for (; at < end && at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, ":"); at += 2) {
		node_add(builder, SYNTAX_LABEL, at, at + 2);
		label = at;
	}
	if (at >= end || (label && token_is_one_of(at, "case default")))
		return at;
	if (token_equals(at, ";"))
		return at + 1;
	if (token_equals(at, "{"))
		return block_parse(builder, at);
	if (token_equals(at, "if"))
		return if_parse(builder, at, end);
	if (!token_is_one_of(at, "for switch select")) {
		const struct source_token *semicolon = tokens_find(at, end, ";");

		simple_parse(builder, at, semicolon);
		return semicolon;
	}

	const struct source_token *body = body_find(at, end);

	if (!body)
		return builder_fail(builder, at, end, "has a loop or `switch` with no block");
	(token_equals(at, "for") ? for_parse : switch_parse)(builder, label, at, body);
	return token_skip(body);
}

static const struct source_token *statement_parse(struct graph_builder *builder,
						  const struct source_token *at,
						  const struct source_token *end)
{
	if (!builder_descend(builder, at))
		return end;
	at = labelled_parse(builder, at, end);
	builder_ascend(builder);
	return at;
}

static const struct source_token *go_function_parse(struct graph_builder *builder,
						    const struct definition *definition)
{
	const struct source_token *body = statement_graph_token(builder->graph, definition->body);

	node_add(builder, SYNTAX_ENTRY, definition_first(definition), body + 1);
	return block_parse(builder, body) - 1;
}

/* The last part of "pkg.(*T).Method[...]", and the one before it in `previous`. */
static const char *name_last_part(const char *name, const char **previous)
{
	const char *last = *previous = name;
	int depth = 0;

	for (const char *at = name; *at; at++) {
		depth += (*at == '[') - (*at == ']');
		if (*at == '.' && depth == 0) {
			*previous = last;
			last = at + 1;
		}
	}
	return last;
}

static bool is_number(const char *text)
{
	return *text && !text[strspn(text, "0123456789")];
}

/* The name after `func` and its receiver, or NULL for a literal. */
static const struct source_token *declared_name(const struct source_token *keyword)
{
	const struct source_token *name = keyword + 1;

	if (token_equals(name, "("))
		name = token_skip(name);
	return name->kind == TOKEN_IDENTIFIER && token_is_one_of(name + 1, "( [") &&
			       (keyword[-1].kind == TOKEN_END || token_equals(keyword - 1, ";"))
		       ? name
		       : NULL;
}

/* The compiler numbers literals as "f.func1" and "f.func1.2", and init functions as "init.0". */
static void go_definitions_find(struct definition_search *search)
{
	const char *previous, *name = name_last_part(search->query->name, &previous);

	if (is_number(name) && g_str_has_prefix(previous, "init."))
		name = previous;

	bool is_literal =
		is_number(name) || (g_str_has_prefix(name, "func") && is_number(name + 4));

	for (const struct source_token *at = search->first; at < search->end; at++) {
		const struct source_token *body =
			token_equals(at, "func") ? function_body(at, search->file_end) : NULL;
		const struct source_token *declared = body ? declared_name(at) : NULL;
		struct definition definition;

		if (!body || !(declared ? token_starts_name(declared, name) : is_literal) ||
		    !definition_search_may_try(search) ||
		    !definition_copy(search, &definition, at, body, token_skip(body)))
			continue;
		definition.is_closure = !declared;
		definition_search_offer(search, &definition);
	}
}

const struct grammar go_grammar = {
	.find = go_definitions_find, .parse = go_function_parse, .skip = go_skip, .scan = go_scan
};
