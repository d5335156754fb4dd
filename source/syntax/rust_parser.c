/*
 * Rust. An `if`, `match`, loop or block that is a whole statement gets no node of its own; as part
 * of a larger expression, its nodes lie inside that one's. A macro's arguments are not parsed.
 */
#include "lib/util/array.h"
#include "source/syntax/expression_parser.h"

/* Of constructs that nest without brackets, such as `|a| |b| return match x {}`. */
#define MAX_SKIP_DEPTH 32
/* Tokens outside brackets between `fn` and the body. */
#define MAX_HEADING_TOKENS 2048

static const struct source_token *skip_within(const struct source_token *at,
					      const struct source_token *first,
					      const struct source_token *end, int depth);
static const struct source_token *block_like_parse(struct graph_builder *builder,
						   const struct source_token *at,
						   const struct source_token *end);

static bool starts_operand(const struct source_token *at, const struct source_token *first)
{
	return at == first || !token_ends_operand(at - 1);
}

static bool stops_expression(const struct source_token *at, const struct source_token *end)
{
	return at >= end || at->kind == TOKEN_CLOSE || token_is_one_of(at, ", ; =>");
}

static const struct source_token *expression_end(const struct source_token *first,
						 const struct source_token *end, int depth)
{
	const struct source_token *at = first;

	while (!stops_expression(at, end))
		at = skip_within(at, first, end, depth);
	return MIN(at, end);
}

/* The "=" or `in` after a pattern and its type, or where the statement stops if there is none. */
static const struct source_token *pattern_end(const struct source_token *at,
					      const struct source_token *end)
{
	while (at < end && at->kind != TOKEN_CLOSE && !token_is_one_of(at, "= in ; >= >>="))
		at = token_equals(at, "<") ? angle_brackets_end(at, end) ?: at + 1 : token_skip(at);
	return MIN(at, end);
}

/* The body after the heading that `keyword` starts. No struct literal can stand in a heading. */
static const struct source_token *body_find(const struct source_token *keyword,
					    const struct source_token *end, int depth)
{
	const struct source_token *first = keyword + 1;

	if (token_equals(keyword, "for"))
		first = pattern_end(first, end) + 1;
	for (const struct source_token *at = first; at < end && at->kind != TOKEN_CLOSE;
	     at = skip_within(at, first, end, depth)) {
		if (token_equals(at, ";"))
			break;
		if (token_equals(at, "{") && at > first &&
		    (token_ends_operand(at - 1) || token_equals(at - 1, "..")))
			return at;
	}
	return NULL;
}

static bool has_label(const struct source_token *at)
{
	return at->kind == TOKEN_LIFETIME && token_equals(at + 1, ":") &&
	       token_is_one_of(at + 2, "loop while for {");
}

/* Whether it starts an expression that can end a statement with no semicolon. */
static bool is_block_like(const struct source_token *at)
{
	if (at->kind != TOKEN_KEYWORD)
		return token_equals(at, "{") || has_label(at);
	if (token_is_one_of(at, "unsafe const loop"))
		return token_equals(at + 1, "{");
	return token_is_one_of(at, "if match while") ||
	       (token_equals(at, "for") && !token_equals(at + 1, "<"));
}

static const struct source_token *block_like_end(const struct source_token *at,
						 const struct source_token *end, int depth)
{
	at += has_label(at) ? 2 : 0;
	for (;;) {
		const struct source_token *body = at + !token_equals(at, "{");

		if (token_is_one_of(at, "if match while for"))
			body = body_find(at, end, depth);
		if (!body || body >= end)
			return end;

		const struct source_token *after = token_skip(body);

		if (!token_equals(at, "if") || after + 1 >= end || !token_equals(after, "else"))
			return after;
		at = after + 1;
	}
}

/* The first token of the body of the closure or async block that starts at `at`, or NULL. */
static const struct source_token *closure_body(const struct source_token *at,
					       const struct source_token *first,
					       const struct source_token *end)
{
	if (!token_is_one_of(at, "| || move async") || !starts_operand(at, first))
		return NULL;

	bool is_async = token_equals(at, "async");

	at += is_async;
	at += token_equals(at, "move");
	if (is_async && token_equals(at, "{"))
		return at < end ? at : NULL;
	if (token_equals(at, "|")) {
		for (at++; at < end && !token_equals(at, "|"); at = token_skip(at))
			if (at->kind == TOKEN_CLOSE || token_is_one_of(at, "; =>"))
				return NULL;
	} else if (!token_equals(at, "||")) {
		return NULL;
	}
	if (token_equals(++at, "->"))
		at = tokens_find(at, end, "{ ;");
	return stops_expression(at, end) ? NULL : at;
}

static const struct source_token *closure_end(const struct source_token *body,
					      const struct source_token *end, int depth)
{
	/* After parameters, a block may be only the start of the body. */
	if (token_equals(body, "{") && !token_is_one_of(body - 1, "| ||"))
		return token_skip(body);
	return expression_end(body, end, depth);
}

/* The bracket after `name!`, or NULL. */
static const struct source_token *macro_arguments(const struct source_token *name,
						  const struct source_token *end)
{
	return name->kind == TOKEN_IDENTIFIER && name + 2 < end && token_equals(name + 1, "!") &&
			       name[2].kind == TOKEN_OPEN
		       ? name + 2
		       : NULL;
}

/* The token after the generic arguments at `at`, where "<" cannot be a comparison; or NULL. */
static const struct source_token *generics_end(const struct source_token *at,
					       const struct source_token *first,
					       const struct source_token *end)
{
	if (token_equals(at, "as")) {
		do
			at++;
		while (at < end && (at->kind == TOKEN_IDENTIFIER || at->kind == TOKEN_LIFETIME ||
				    token_is_one_of(at, ":: const mut dyn") ||
				    (token_is_one_of(at, "* &") && !token_ends_operand(at - 1))));
		return at < end && token_equals(at, "<") && at[-1].kind == TOKEN_IDENTIFIER &&
				       !token_equals(at - 1, "_")
			       ? angle_brackets_end(at, end)
			       : NULL;
	}
	return token_is_one_of(at, "< <<") && starts_operand(at, first)
		       ? angle_brackets_end(at, end)
		       : NULL;
}

static const struct source_token *skip_within(const struct source_token *at,
					      const struct source_token *first,
					      const struct source_token *end, int depth)
{
	if (at->kind == TOKEN_IDENTIFIER)
		return token_skip(macro_arguments(at, end) ?: at);
	if (at->kind == TOKEN_OPEN)
		return token_skip(at);
	if (++depth > MAX_SKIP_DEPTH)
		return end;
	if (is_block_like(at))
		return block_like_end(at, end, depth);
	if (token_is_one_of(at, "return break"))
		return expression_end(at + 1, end, depth);
	if (token_equals(at, "let"))
		return MIN(pattern_end(at + 1, end) + 1, end);

	const struct source_token *body = closure_body(at, first, end);

	return body ? closure_end(body, end, depth) : generics_end(at, first, end) ?: at + 1;
}

static const struct source_token *rust_skip(const struct source_token *at,
					    const struct source_token *first,
					    const struct source_token *end)
{
	return skip_within(at, first, end, 0);
}

static bool is_jump(const struct source_token *at)
{
	return at->kind == TOKEN_KEYWORD && token_is_one_of(at, "return break continue");
}

/* The expression ends at `value_end`, and the node's text at `end`. */
static void jump_parse(struct graph_builder *builder, const struct source_token *at,
		       const struct source_token *value_end, const struct source_token *end)
{
	bool returns = token_equals(at, "return");
	const struct source_token *label =
		at + 1 < value_end && at[1].kind == TOKEN_LIFETIME && !has_label(at + 1) ? at + 1
											 : NULL;
	uint32_t node = value_node_add(builder, returns ? SYNTAX_RETURN : SYNTAX_JUMP, at, end,
				       (label ?: at) + 1, value_end);

	if (returns)
		jump_return(builder);
	else if (token_equals(at, "break"))
		jump_break(builder, node, label);
	else
		jump_continue(builder, node, label);
}

static const struct source_token *macro_scan(struct graph_builder *builder,
					     const struct source_token *name,
					     const struct expression_context *context)
{
	const struct source_token *open = name + 2;

	expression_scan(builder,
			(struct expression_context){ .first = open + 1,
						     .end = open + open->match,
						     .is_conditional = context->is_conditional,
						     .is_argument = true });
	call_add(builder, name, open, context)->is_macro = true;
	node_flag(builder, SYNTAX_MAY_BE_MACRO);
	return token_skip(open);
}

static const struct source_token *inner_flow_scan(struct graph_builder *builder,
						  const struct source_token *at,
						  const struct expression_context *context)
{
	struct edge_list bypass = expression_bypass(builder, context);
	const struct source_token *after;

	if (is_jump(at)) {
		after = expression_end(at + 1, context->end, 0);
		jump_parse(builder, at, after, after);
	} else {
		after = block_like_parse(builder, at, context->end);
	}
	edges_append(builder, &builder->open, bypass);
	return after;
}

static const struct source_token *rust_scan(struct graph_builder *builder,
					    const struct source_token *at,
					    struct expression_context *context)
{
	const struct source_token *first = context->first, *end = context->end, *next;

	if (macro_arguments(at, end))
		return macro_scan(builder, at, context);
	if (at->kind == TOKEN_IDENTIFIER) {
		if (token_equals(at, "await") && token_equals(at - 1, "."))
			node_flag(builder, SYNTAX_SUSPENDS);
		next = token_equals(at + 1, "::") && token_equals(at + 2, "<")
			       ? angle_brackets_end(at + 2, end)
			       : NULL;
		return next && next < end && token_equals(next, "(")
			       ? call_scan(builder, at, next, context)
			       : next;
	}
	if (token_equals(at, "?") && !starts_operand(at, first))
		node_flag(builder, SYNTAX_PROPAGATES);
	if (context->is_argument)
		return NULL;
	if (token_equals(at, "#") && at + 1 < end && token_equals(at + 1, "["))
		return token_skip(at + 1);
	if (token_equals(at, "let"))
		return rust_skip(at, first, end);
	if ((next = closure_body(at, first, end))) {
		const struct source_token *after = closure_end(next, end, 0);

		closure_add(builder, next, after);
		return after;
	}
	/* `unsafe { f() }` is how a call is written, and no statement of its own. */
	if (token_is_one_of(at, "unsafe const") && token_equals(at + 1, "{") &&
	    !at[1].has_semicolon && at[1].start.line == token_skip(at + 1)[-1].start.line) {
		struct expression_context inner = *context;

		inner.first = at + 2;
		inner.end = at + 1 + at[1].match;
		expression_scan(builder, inner);
		return inner.end + 1;
	}
	if (is_jump(at) ||
	    (is_block_like(at) && (at->kind != TOKEN_OPEN || starts_operand(at, first))))
		return inner_flow_scan(builder, at, context);
	return generics_end(at, first, end);
}

/* An expression that is a statement, an arm's body or a closure's. Its text ends at `end`. */
static void expression_statement_parse(struct graph_builder *builder, const struct source_token *at,
				       const struct source_token *value_end,
				       const struct source_token *end)
{
	if (at < value_end && is_jump(at)) {
		jump_parse(builder, at, value_end, end);
		return;
	}
	if (at < value_end && is_block_like(at) && block_like_end(at, value_end, 0) == value_end) {
		block_like_parse(builder, at, value_end);
		return;
	}

	uint32_t node = value_node_add(builder, SYNTAX_STATEMENT, at, end, at, value_end);

	if (value_end == end)
		builder_node(builder, node)->flags |= SYNTAX_IS_VALUE;
	if (at + 2 == value_end && token_equals(at, "("))
		builder_node(builder, node)->flags |= SYNTAX_MAY_BE_EMPTY;
}

/* Where the expression stops that starts a statement or an arm: a block ends it by itself. */
static const struct source_token *statement_expression_end(const struct source_token *at,
							   const struct source_token *end)
{
	const struct source_token *name = at, *after = NULL;

	while (name + 2 < end && name->kind == TOKEN_IDENTIFIER && token_equals(name + 1, "::"))
		name += 2;
	if (is_block_like(at))
		after = block_like_end(at, end, 0);
	else if (macro_arguments(name, end) && token_equals(name + 2, "{"))
		after = token_skip(name + 2);
	if (after && (after >= end || !token_is_one_of(after, ". ?")))
		return MIN(after, end);
	return expression_end(at, end, 0);
}

/* The token after the item that starts at `at`, or NULL if none does. */
static const struct source_token *item_end(const struct source_token *at,
					   const struct source_token *end)
{
	bool is_item =
		at->kind == TOKEN_KEYWORD
			? token_is_one_of(at, "fn struct enum use mod impl trait type static "
					      "extern pub") ||
				  (token_is_one_of(at, "const unsafe async") &&
				   !token_is_one_of(at + 1, "{ move | ||"))
			: (token_equals(at, "union") && at[1].kind == TOKEN_IDENTIFIER) ||
				  (token_equals(at, "macro_rules") && token_equals(at + 1, "!"));

	if (!is_item)
		return NULL;

	const struct source_token *keyword = tokens_find(at, end, "fn use = { ;");

	at = token_is_one_of(keyword, "use =") ? tokens_find(keyword, end, ";")
					       : tokens_find(keyword, end, "{ ;");
	return at < end ? token_skip(at) : end;
}

static const struct source_token *block_parse(struct graph_builder *builder,
					      const struct source_token *open);

static const struct source_token *let_parse(struct graph_builder *builder,
					    const struct source_token *at,
					    const struct source_token *end)
{
	const struct source_token *semicolon = tokens_find(at, end, ";");
	const struct source_token *after = semicolon + (semicolon < end);
	const struct source_token *value = pattern_end(at + 1, semicolon) + 1;
	const struct source_token *block = semicolon - 1 + semicolon[-1].match;

	if (value > semicolon) {
		node_add(builder, SYNTAX_DECLARATION, at, after);
	} else if (token_equals(block, "{") && block - 1 > value &&
		   token_equals(block - 1, "else") && !token_equals(block - 2, "}")) {
		uint32_t guard = builder->guard;
		struct edge_list unmatched = test_parse(builder, at, block - 1, at, block - 1);
		struct edge_list matched = edges_take(builder);

		/* The block must diverge, so nothing leads on from its end. */
		builder->open = unmatched;
		block_parse(builder, block);
		builder->open = matched;
		builder->guard = guard;
	} else {
		value_node_add(builder, SYNTAX_STATEMENT, at, after, value, semicolon);
	}
	return after;
}

static const struct source_token *attributes_skip(const struct source_token *at,
						  const struct source_token *end, bool *has_cfg)
{
	while (at < end && token_equals(at, "#")) {
		const struct source_token *open = at + 1 + token_equals(at + 1, "!");

		if (open >= end || !token_equals(open, "["))
			break;
		*has_cfg |= token_equals(open + 1, "cfg");
		at = token_skip(open);
	}
	return at;
}

/* Notes text under a #[cfg], whose nodes start at `node`. True if it may not have been compiled. */
static bool cfg_note(struct graph_builder *builder, const struct source_token *first,
		     const struct source_token *end, uint32_t node)
{
	uint32_t first_line = first->start.line, last_line = end[-1].end.line;
	bool compiled = query_has_code_on_lines(builder->query, first_line, last_line);

	array_add(struct conditional_text, builder->graph->conditionals, first_line, last_line,
		  compiled ? TEXT_COMPILED : TEXT_UNDECIDED);
	for (; !compiled && node < builder->graph->nodes->len; node++)
		builder_node(builder, node)->flags |= SYNTAX_MAY_BE_EXCLUDED;
	return !compiled;
}

static const struct source_token *bare_statement_parse(struct graph_builder *builder,
						       const struct source_token *at,
						       const struct source_token *end)
{
	if (token_equals(at, ";"))
		return at + 1;
	if (token_equals(at, "let"))
		return let_parse(builder, at, end);

	const struct source_token *after = item_end(at, end);

	if (after) {
		uint32_t node = node_begin(builder, SYNTAX_DECLARATION, at, after);

		if (token_equals(after - 1, "}"))
			closure_add(builder, after - 1 + after[-1].match, after);
		node_finish(builder, node);
		return after;
	}

	const struct source_token *value_end = statement_expression_end(at, end);

	if (value_end == at)
		return builder_fail(builder, at, end, "has text that starts no statement");
	after = value_end + (value_end < end && token_equals(value_end, ";"));
	expression_statement_parse(builder, at, value_end, after);
	return after;
}

static const struct source_token *block_parse(struct graph_builder *builder,
					      const struct source_token *open)
{
	const struct source_token *at = open + 1, *end = open + open->match;

	while (at < end && !builder->failed_at) {
		bool has_cfg = false;
		const struct source_token *first = attributes_skip(at, end, &has_cfg);
		uint32_t fork = has_cfg ? join_add(builder) : MAP_NONE;

		if (first == end)
			break;
		at = bare_statement_parse(builder, first, end);
		if (has_cfg && cfg_note(builder, first, at, fork + 1))
			edges_append(builder, &builder->open,
				     edge_new(builder, fork, SYNTAX_EDGE_NEXT));
	}
	return end + 1;
}

static const struct source_token *if_parse(struct graph_builder *builder,
					   const struct source_token *at,
					   const struct source_token *end)
{
	uint32_t guard = builder->guard;
	struct edge_list done = { 0 };

	while (!builder->failed_at) {
		const struct source_token *body = body_find(at, end, 0);

		if (!body)
			return builder_fail(builder, at, end, "has an `if` with no block");

		struct edge_list on_false = test_parse(builder, at, body, at + 1, body);

		at = block_parse(builder, body);
		edges_append(builder, &done, builder->open);
		builder->open = on_false;
		if (at + 1 >= end || !token_equals(at, "else"))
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

/* When an arm's guard fails, the later arms are tried: `dispatch` moves to a join for that. */
static const struct source_token *arm_parse(struct graph_builder *builder,
					    const struct source_token *at,
					    const struct source_token *end, uint32_t *dispatch)
{
	const struct source_token *arrow = tokens_find(at, end, "=>");
	const struct source_token *guard = tokens_find(at, arrow, "if");

	if (arrow + 1 >= end)
		return builder_fail(builder, at, end, "has a match arm with no `=>`");
	builder->open = edge_new(builder, *dispatch, SYNTAX_EDGE_CASE);
	node_add(builder, SYNTAX_ARM, at, guard);
	if (guard != arrow) {
		struct edge_list on_false = test_parse(builder, guard, arrow, guard + 1, arrow);
		struct edge_list on_true = edges_take(builder);

		builder->open = edge_new(builder, *dispatch, SYNTAX_EDGE_CASE);
		edges_append(builder, &builder->open, on_false);
		*dispatch = join_add(builder);
		builder->open = on_true;
	}
	at = statement_expression_end(arrow + 1, end);
	if (at < end && !token_equals(at, ",") && !token_equals(at - 1, "}"))
		return builder_fail(builder, at, end, "has a match arm with no comma after it");
	expression_statement_parse(builder, arrow + 1, at, at);
	return at + (at < end && token_equals(at, ","));
}

static void match_parse(struct graph_builder *builder, const struct source_token *at,
			const struct source_token *body)
{
	const struct source_token *end = body + body->match;
	uint32_t guard = builder->guard;
	uint32_t node = value_node_add(builder, SYNTAX_SWITCH, at, body, at + 1, body);
	uint32_t dispatch = builder_node(builder, node)->finish;
	struct edge_list done = { 0 };

	for (at = body + 1; at < end && !builder->failed_at;) {
		bool has_cfg = false;
		const struct source_token *first = attributes_skip(at, end, &has_cfg);
		uint32_t first_node = builder->graph->nodes->len;

		builder->guard = node;
		at = arm_parse(builder, first, end, &dispatch);
		edges_append(builder, &done, edges_take(builder));
		if (has_cfg)
			cfg_note(builder, first, at, first_node);
	}
	builder->open = done;
	builder->guard = guard;
}

static void loop_parse(struct graph_builder *builder, const struct source_token *label,
		       const struct source_token *keyword, const struct source_token *body)
{
	struct jump_scope scope = { .kind = JUMP_SCOPE_LOOP, .label = label };
	uint32_t loop = node_add(builder, SYNTAX_LOOP, label ?: keyword, keyword + 1);
	uint32_t again = loop + 1;
	struct edge_list exits = { 0 };

	jump_scope_enter(builder, &scope);
	builder->loop = loop;
	if (token_equals(keyword, "loop")) {
		join_add(builder);
	} else if (token_equals(keyword, "while")) {
		exits = test_parse(builder, keyword + 1, body, keyword + 1, body);
	} else {
		builder->guard = value_node_add(builder, SYNTAX_LOOP_NEXT, keyword + 1, body,
						pattern_end(keyword + 1, body) + 1, body);
		again = builder_node(builder, builder->guard)->finish;
		exits = node_branch(builder);
	}
	block_parse(builder, body);
	loop_leave(builder, again, exits);
}

static const struct source_token *headed_block_parse(struct graph_builder *builder,
						     const struct source_token *at,
						     const struct source_token *end)
{
	const struct source_token *label = has_label(at) ? at : NULL;
	const struct source_token *keyword = label ? at + 2 : at;
	const struct source_token *body = keyword + !token_equals(keyword, "{");

	if (token_is_one_of(keyword, "match while for"))
		body = body_find(keyword, end, 0);
	if (!body || body >= end || !token_equals(body, "{"))
		return builder_fail(builder, at, end, "has a loop or `match` with no block");
	if (token_equals(keyword, "match")) {
		match_parse(builder, keyword, body);
	} else if (token_is_one_of(keyword, "loop while for")) {
		loop_parse(builder, label, keyword, body);
	} else {
		struct jump_scope scope = { .kind = JUMP_SCOPE_BLOCK, .label = label };

		jump_scope_enter(builder, &scope);
		block_parse(builder, body);
		jump_scope_leave(builder);
	}
	return token_skip(body);
}

static const struct source_token *block_like_parse(struct graph_builder *builder,
						   const struct source_token *at,
						   const struct source_token *end)
{
	if (!builder_descend(builder, at))
		return end;
	at = token_equals(at, "if") ? if_parse(builder, at, end)
				    : headed_block_parse(builder, at, end);
	builder_ascend(builder);
	return at;
}

static const struct source_token *rust_function_parse(struct graph_builder *builder,
						      const struct definition *definition)
{
	const struct source_token *first = definition_first(definition);
	const struct source_token *end = definition_end(definition);
	const struct source_token *body = statement_graph_token(builder->graph, definition->body);
	bool has_braces = token_equals(body, "{") && token_skip(body) == end;

	node_add(builder, SYNTAX_ENTRY, first, body + has_braces);
	if (g_str_has_prefix(builder->query->name, "{async"))
		builder_node(builder, SYNTAX_ENTRY_NODE)->flags |= SYNTAX_SUSPENDS;
	if (!has_braces) {
		expression_statement_parse(builder, body, end, end);
		return NULL;
	}
	block_parse(builder, body);
	return end - 1;
}

/* The body of the function whose `fn` this is, or NULL if it is only declared. */
static const struct source_token *function_body(const struct source_token *at,
						const struct source_token *end)
{
	for (int i = 0; i < MAX_HEADING_TOKENS && at < end; i++) {
		if (token_equals(at, "{") && !macro_arguments(at - 2, end))
			return at;
		if (at->kind == TOKEN_CLOSE || token_equals(at, ";"))
			break;
		at = token_equals(at, "<") ? angle_brackets_end(at, end) ?: at + 1 : token_skip(at);
	}
	return NULL;
}

static bool function_is_async(const struct source_token *keyword)
{
	do
		keyword--;
	while (keyword->kind == TOKEN_QUOTED || token_is_one_of(keyword, "unsafe extern"));
	return token_equals(keyword, "async");
}

/* The `fn` of the async function whose body this is, or NULL. */
static const struct source_token *async_function_of(const struct source_token *body)
{
	const struct source_token *at = body - 1;

	for (int i = 0; i < MAX_HEADING_TOKENS; i++, at += MIN(at->match, 0) - 1) {
		if (at->kind == TOKEN_END || at->kind == TOKEN_OPEN || token_is_one_of(at, "; }"))
			break;
		if (token_equals(at, "fn") && at[1].kind == TOKEN_IDENTIFIER)
			return function_is_async(at) ? at : NULL;
	}
	return NULL;
}

static void definition_offer(struct definition_search *search, const struct source_token *first,
			     const struct source_token *body, bool is_closure)
{
	struct definition definition;

	if (!definition_search_may_try(search))
		return;

	const struct source_token *end =
		is_closure ? closure_end(body, search->file_end, 0) : token_skip(body);

	if (!definition_copy(search, &definition, first, body, end))
		return;
	definition.is_closure = is_closure;
	definition.named_by_macro = !is_closure && first[1].text[0] == '$';
	definition_search_offer(search, &definition);
}

static void function_try(struct definition_search *search, const struct source_token *keyword)
{
	struct source_token name = keyword[1];

	if (name.length > 2 && g_str_has_prefix(name.text, "r#")) {
		name.text += 2;
		name.length -= 2;
	}
	if (name.text[0] != '$' && !token_starts_name(&name, search->query->name))
		return;

	const struct source_token *body = function_body(keyword, search->file_end);

	if (body && function_is_async(keyword))
		search->refusal = "is the body of the future that this function returns";
	else if (body)
		definition_offer(search, keyword, body, false);
}

/* rustc declares the future of an `async fn` at its body's brace. */
static void rust_definitions_find(struct definition_search *search)
{
	const char *name = search->query->name;

	for (const struct source_token *at = search->first; at < search->end; at++) {
		const struct source_token *other;

		if (*name != '{') {
			if (token_equals(at, "fn"))
				function_try(search, at);
		} else if (g_str_has_prefix(name, "{async_fn")) {
			if (token_equals(at, "{") && (other = async_function_of(at)))
				definition_offer(search, other, at, false);
		} else if (!token_is_one_of(at - 1, "move async") &&
			   (other = closure_body(at, NULL, search->file_end))) {
			bool is_block = token_is_one_of(other - 1, "move async");

			if (is_block == g_str_has_prefix(name, "{async_block"))
				definition_offer(search, at, other, true);
			at = MIN(other, search->end) - 1;
		}
	}
}

const struct grammar rust_grammar = { .find = rust_definitions_find,
				      .parse = rust_function_parse,
				      .skip = rust_skip,
				      .scan = rust_scan };
