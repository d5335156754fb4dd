#include "source/source_cfg.h"

#include <string.h>

#define MAX_NESTING 1000

/* Where the jumps in a statement go. */
struct context {
	uint32_t on_break, on_continue, in_switch, guard;
	bool *has_default;
	int nesting;
};

/* Functions that parse take the node that control comes from, and give the one it leaves by. */
struct parser {
	const struct token *at, *last;
	GArray *nodes, *arcs;
	GHashTable *labels; /* from a name to its node */
	GHashTable *texts;  /* from the hash of a statement to its first node */
	GArray *jumpers;    /* nodes that may jump to any label */
	bool failed;
};

static uint32_t parse_statement(struct parser *parser, uint32_t from, struct context context);

static bool sees(const struct parser *parser, const char *text)
{
	return token_is(parser->at, text);
}

/* The function's closing brace is never passed, so every token has one after it but that. */
static void advance(struct parser *parser)
{
	parser->failed |= parser->at == parser->last;
	parser->at += !parser->failed;
}

static bool accept(struct parser *parser, const char *text)
{
	bool seen = sees(parser, text);

	if (seen)
		advance(parser);
	return seen;
}

static struct source_node *node_at(const struct parser *parser, uint32_t index)
{
	return &g_array_index(parser->nodes, struct source_node, index);
}

static uint32_t arc_add(struct parser *parser, uint32_t from, uint32_t to)
{
	if (from != MAP_NONE && to != MAP_NONE)
		array_add(struct arc, parser->arcs, from, to);
	return to;
}

static uint32_t join_add(struct parser *parser, uint32_t from)
{
	struct source_node join = *node_at(parser, parser->nodes->len - 1);

	/* It takes the place of the node before it, which keeps the nodes in order. */
	join = (struct source_node){ .line = join.line, .column = join.column, .guard = MAP_NONE };
	return arc_add(parser, from, array_append(parser->nodes, &join));
}

static uint32_t label_node(struct parser *parser, const struct token *name)
{
	g_autofree char *key = g_strndup(name->text, name->length);

	return GPOINTER_TO_UINT(g_hash_table_lookup(parser->labels, key)) ?: MAP_NONE;
}

static bool token_is_any(const struct token *token, const char *const *words)
{
	while (*words && !token_is(token, *words))
		words++;
	return *words;
}

static bool token_is_macro(const struct token *token)
{
	for (uint32_t i = 0; i < token->length; i++)
		if (g_ascii_islower(token->text[i]))
			return false;
	return token_is_name(token);
}

/* Statements with the same text may be merged by the compiler.  */
static void node_link_identical(struct parser *parser, uint32_t index, const struct token *first)
{
	struct source_node *node = node_at(parser, index);
	gsize hash = 0;

	node->next_identical = index;
	if (node->kind == NODE_BRACE || node->kind == NODE_KEYWORD)
		return;
	for (const struct token *token = first; token < parser->at; token++)
		for (uint32_t i = 0; i < token->length; i++)
			hash = hash * 131 + (unsigned char)token->text[i];

	uint32_t other =
		GPOINTER_TO_UINT(g_hash_table_lookup(parser->texts, GSIZE_TO_POINTER(hash)));

	if (other) {
		node->next_identical = node_at(parser, other)->next_identical;
		node_at(parser, other)->next_identical = index;
	} else {
		g_hash_table_insert(parser->texts, GSIZE_TO_POINTER(hash), GUINT_TO_POINTER(index));
	}
}

/* Makes a node of the tokens from `first` to before the parser's, with the jumps hidden in them. */
static uint32_t node_add(struct parser *parser, enum source_node_kind kind,
			 const struct token *first, uint32_t from, const struct context *context)
{
	static const char *const not_calls[] = { "if",	   "for",      "while",	 "switch", "return",
						 "sizeof", "unlikely", "likely", NULL };
	static const char *const traps[] = { "BUG", "unreachable", "__builtin_unreachable",
					     "__builtin_trap", NULL };
	const struct token *last = MAX(first, parser->at - 1);
	uint32_t index =
		array_add(struct source_node, parser->nodes, first->line, first->column, last->line,
			  last->column + last->length - 1, kind,
			  .in_loop = context->on_continue != MAP_NONE, .guard = context->guard);
	struct source_node *node = node_at(parser, index);

	node_link_identical(parser, index, first);
	node->stores = token_is(first, "*");
	node->traps = kind == NODE_SIMPLE && token_is_any(first, traps) && token_is(first + 1, "(");
	node->hides_flow = kind == NODE_SIMPLE && token_is_macro(first) &&
			   (token_is(first + 1, "(") || token_is(first + 1, ";"));
	for (const struct token *token = first; token < last; token++) {
		node->calls |= token_is(token + 1, "(") && token_is_name(token) &&
			       !token_is_any(token, not_calls);
		node->hides_flow |= token_is(token, "(") && token_is(token + 1, "{");
		node->short_circuits |=
			token_is(token, "&&") || token_is(token, "||") || token_is(token, "?");
		/* A macro may be given a label to jump to. */
		if (token_is_name(token) && g_hash_table_size(parser->labels) &&
		    (node->calls || node->hides_flow || kind == NODE_JUMP))
			arc_add(parser, index, label_node(parser, token));
	}
	if (node->hides_flow) {
		g_array_append_val(parser->jumpers, index);
		arc_add(parser, index, context->on_break);
		arc_add(parser, index, context->on_continue);
	}
	return arc_add(parser, from, index);
}

static int bracket_change(const struct token *token)
{
	if (token->length != 1)
		return 0;
	return !!strchr("([{", *token->text) - !!strchr(")]}", *token->text);
}

/* Stops at `end`, or at a bracket that closes one opened earlier. */
static void skip_until(struct parser *parser, const char *end)
{
	for (int depth = 0; !parser->failed && (depth > 0 || !sees(parser, end)); advance(parser)) {
		depth += bracket_change(parser->at);
		if (depth < 0)
			return;
	}
}

/* A test that runs from `first` to the end of the parentheses that come next. */
static uint32_t parse_test(struct parser *parser, const struct token *first, uint32_t from,
			   const struct context *context)
{
	accept(parser, "constexpr");
	parser->failed |= !accept(parser, "(");
	skip_until(parser, ")");
	parser->failed |= !accept(parser, ")");
	return node_add(parser, NODE_TEST, first, from, context);
}

static uint32_t parse_compound(struct parser *parser, uint32_t from, struct context context)
{
	advance(parser);
	while (!parser->failed && !sees(parser, "}"))
		from = parse_statement(parser, from, context);
	if (parser->at != parser->last)
		advance(parser);
	return from;
}

static uint32_t parse_if(struct parser *parser, uint32_t from, struct context context)
{
	uint32_t test = parse_test(parser, parser->at - 1, from, &context);
	uint32_t end = join_add(parser, MAP_NONE);

	context.guard = test;
	arc_add(parser, parse_statement(parser, test, context), end);
	return arc_add(parser,
		       accept(parser, "else") ? parse_statement(parser, test, context) : test, end);
}

/* The body of a loop that `test` guards, after which control goes to `again`. */
static uint32_t parse_loop_body(struct parser *parser, uint32_t test, uint32_t again, bool endless,
				struct context context)
{
	node_at(parser, test)->loops = true;
	context.on_break = join_add(parser, endless ? MAP_NONE : test);
	context.on_continue = again;
	context.guard = endless ? context.guard : test;
	arc_add(parser, parse_statement(parser, test, context), again);
	return context.on_break;
}

static uint32_t parse_while(struct parser *parser, uint32_t from, struct context context)
{
	uint32_t keyword = node_add(parser, NODE_KEYWORD, parser->at - 1, from, &context);
	const struct token *first = parser->at;
	uint32_t test = parse_test(parser, first, keyword, &context);
	bool endless = parser->at - first == 3 &&
		       (token_is(first + 1, "1") || token_is(first + 1, "true"));

	return parse_loop_body(parser, test, test, endless, context);
}

static uint32_t parse_do(struct parser *parser, uint32_t from, struct context context)
{
	uint32_t top =
		join_add(parser, node_add(parser, NODE_KEYWORD, parser->at - 1, from, &context));

	context.on_break = join_add(parser, MAP_NONE);
	context.on_continue = join_add(parser, MAP_NONE);
	arc_add(parser, parse_statement(parser, top, context), context.on_continue);
	advance(parser); /* `while`, or a macro for it such as while_each_thread */

	uint32_t test = parse_test(parser, parser->at - 1, context.on_continue, &context);

	accept(parser, ";");
	arc_add(parser, test, top);
	return arc_add(parser, test, context.on_break);
}

/* One of the three parts of a `for`, from `first`. */
static uint32_t parse_for_part(struct parser *parser, enum source_node_kind kind,
			       const struct token *first, uint32_t from,
			       const struct context *context)
{
	skip_until(parser, ";");
	if (parser->at == first) {
		advance(parser);
		return join_add(parser, from);
	}
	advance(parser);
	return node_add(parser, kind, first, from, context);
}

static uint32_t parse_for(struct parser *parser, uint32_t from, struct context context)
{
	const struct token *keyword = parser->at - 1;

	parser->failed |= !accept(parser, "(");

	uint32_t start = parse_for_part(parser, NODE_KEYWORD, keyword, from, &context);

	if (token_is(parser->at - 1, ")")) { /* over a range */
		node_at(parser, start)->kind = NODE_TEST;
		return parse_loop_body(parser, start, start, false, context);
	}

	uint32_t test = parse_for_part(parser, NODE_TEST, parser->at, start, &context);
	context.on_continue = test;

	uint32_t again = parse_for_part(parser, NODE_SIMPLE, parser->at, MAP_NONE, &context);

	arc_add(parser, again, test);
	node_at(parser, test)->counts = true;
	return parse_loop_body(parser, test, again, node_at(parser, test)->kind == NODE_JOIN,
			       context);
}

static uint32_t parse_switch(struct parser *parser, uint32_t from, struct context context)
{
	bool has_default = false;

	context.in_switch = context.guard = parse_test(parser, parser->at - 1, from, &context);
	context.on_break = join_add(parser, MAP_NONE);
	context.has_default = &has_default;
	arc_add(parser, parse_statement(parser, MAP_NONE, context), context.on_break);
	return arc_add(parser, has_default ? MAP_NONE : context.in_switch, context.on_break);
}

static uint32_t parse_case(struct parser *parser, uint32_t from, struct context context)
{
	if (token_is(parser->at - 1, "default") && context.has_default)
		*context.has_default = true;
	skip_until(parser, ":");
	advance(parser);
	return parse_statement(parser, arc_add(parser, context.in_switch, join_add(parser, from)),
			       context);
}

static uint32_t parse_jump(struct parser *parser, uint32_t from, struct context context)
{
	const struct token *keyword = parser->at - 1;

	skip_until(parser, ";");
	accept(parser, ";");

	uint32_t node = node_add(parser, NODE_JUMP, keyword, from, &context);

	if (token_is(keyword, "break"))
		arc_add(parser, node, context.on_break);
	else if (token_is(keyword, "continue"))
		arc_add(parser, node, context.on_continue);
	else if (token_is(keyword, "return"))
		arc_add(parser, node, NODE_EXIT);
	else if (!token_is_name(keyword + 1))
		g_array_append_val(parser->jumpers, node);
	return MAP_NONE;
}

/* A handler is entered from anywhere in the block, so only what precedes the block is sure. */
static uint32_t parse_try(struct parser *parser, uint32_t from, struct context context)
{
	uint32_t end = join_add(parser, parse_statement(parser, from, context));

	while (accept(parser, "catch")) {
		context.guard = parse_test(parser, parser->at - 1, from, &context);
		arc_add(parser, parse_statement(parser, context.guard, context), end);
	}
	return end;
}

/*
 * Whether NAME(...) comes next and then a statement, as in `list_for_each(...) {`. Passes it if so.
 */
static bool accept_macro_heading(struct parser *parser)
{
	const struct token *first = parser->at;

	if (!token_is_name(first) || !token_is(first + 1, "(") || token_is(first, "typeof") ||
	    g_str_has_prefix(first->text, "__typeof") ||
	    g_str_has_prefix(first->text, "__attribute"))
		return false;
	parser->at += 2;
	skip_until(parser, ")");
	if (accept(parser, ")") && (sees(parser, "{") || token_is_name(parser->at)))
		return true;
	parser->at = first;
	return false;
}

static uint32_t parse_simple(struct parser *parser, uint32_t from, struct context context)
{
	const struct token *first = parser->at;

	if (accept_macro_heading(parser)) {
		uint32_t test = node_add(parser, NODE_TEST, first, from, &context);

		/* The macro may be a case label, or a guard that `break` passes through. */
		node_at(parser, test)->hides_flow = true;
		if (token_is_macro(first)) {
			arc_add(parser, context.in_switch, test);
			arc_add(parser, test, context.on_break);
		}
		return parse_loop_body(parser, test, test, false, context);
	}
	skip_until(parser, ";");
	parser->failed |= !accept(parser, ";") && (parser->at == first || !sees(parser, "}"));
	return node_add(parser, NODE_SIMPLE, first, from, &context);
}

static uint32_t parse_statement(struct parser *parser, uint32_t from, struct context context)
{
	static const struct {
		const char *keyword;
		uint32_t (*parse)(struct parser *parser, uint32_t from, struct context context);
	} forms[] = {
		{ "if", parse_if },	  { "return", parse_jump },   { "for", parse_for },
		{ "while", parse_while }, { "do", parse_do },	      { "switch", parse_switch },
		{ "case", parse_case },	  { "default", parse_case },  { "goto", parse_jump },
		{ "break", parse_jump },  { "continue", parse_jump }, { "try", parse_try },
	};

	parser->failed |= context.nesting++ > MAX_NESTING;
	if (parser->failed || sees(parser, "}") || accept(parser, ";"))
		return from;
	if (sees(parser, "{"))
		return parse_compound(parser, from, context);
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
		if (accept(parser, forms[i].keyword))
			return forms[i].parse(parser, from, context);
	if (!token_is_name(parser->at) || !token_is(parser->at + 1, ":"))
		return parse_simple(parser, from, context);
	from = arc_add(parser, from, label_node(parser, parser->at));
	parser->at += 2;
	return parse_statement(parser, from, context);
}

/* Labels get their nodes first, since a jump may come before its label. */
static void labels_add(struct parser *parser)
{
	for (const struct token *token = parser->at + 1; token < parser->last; token++)
		if (token_is(token + 1, ":") && token_is_name(token) &&
		    !token_is(token, "default") && token[-1].length == 1 &&
		    strchr(";{}:)", *token[-1].text))
			g_hash_table_insert(parser->labels, g_strndup(token->text, token->length),
					    GUINT_TO_POINTER(join_add(parser, MAP_NONE)));
}

static void jumpers_link(struct parser *parser)
{
	uint32_t hub = join_add(parser, MAP_NONE);

	array_each (uint32_t, node, parser->jumpers)
		arc_add(parser, *node, hub);
	for (uint32_t i = 0; i <= g_hash_table_size(parser->labels); i++)
		arc_add(parser, hub, NODE_EXIT + i);
}

struct source_cfg *source_cfg_read(const struct source_file *file, uint32_t line, uint32_t column,
				   lines_have_code *have_code, const void *context)
{
	g_autoptr(GArray) tokens = tokens_read(file, line, column, have_code, context);

	if (!tokens)
		return NULL;

	g_autoptr(GArray) nodes = array_new(struct source_node);
	g_autoptr(GArray) arcs = array_new(struct arc);
	g_autoptr(GArray) jumpers = array_new(uint32_t);
	g_autoptr(GHashTable) labels = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) texts = g_hash_table_new(NULL, NULL);
	const struct token *first = &g_array_index(tokens, struct token, 0);
	struct parser parser = {
		first, first + tokens->len - 1, nodes, arcs, labels, texts, jumpers, false
	};
	struct context outermost = { MAP_NONE, MAP_NONE, MAP_NONE, MAP_NONE, NULL, 0 };

	array_add(struct source_node, nodes, line, 0, first->line, first->column, NODE_BRACE,
		  .guard = MAP_NONE);
	join_add(&parser, MAP_NONE);
	labels_add(&parser);

	uint32_t end = parse_compound(&parser, 0, outermost);

	if (parser.failed || parser.at != parser.last)
		return NULL;
	uint32_t brace = node_add(&parser, NODE_BRACE, parser.last,
				  arc_add(&parser, end, NODE_EXIT), &outermost);

	jumpers_link(&parser);

	struct source_cfg *cfg = g_new(struct source_cfg, 1);

	digraph_init(&cfg->flow, nodes->len, arcs, 0);
	array_each (struct arc, arc, arcs)
		*arc = (struct arc){ arc->to, arc->from };
	digraph_init(&cfg->backflow, nodes->len, arcs, brace);
	cfg->nodes = g_steal_pointer(&nodes);
	cfg->closing_brace = brace;
	cfg->last_line = parser.last->line;
	return cfg;
}

void source_cfg_free(struct source_cfg *cfg)
{
	if (!cfg)
		return;
	g_array_unref(cfg->nodes);
	digraph_clear(&cfg->flow);
	digraph_clear(&cfg->backflow);
	g_free(cfg);
}

static uint64_t position(uint32_t line, uint32_t column)
{
	return (uint64_t)line << 32 | column;
}

uint32_t source_cfg_find(const struct source_cfg *cfg, uint32_t line, uint32_t column)
{
	uint32_t low = 0, high = cfg->nodes->len, found = MAP_NONE;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		const struct source_node *node = source_cfg_node(cfg, middle);

		if (position(node->line, node->column) <= position(line, column ?: UINT32_MAX))
			low = middle + 1;
		else
			high = middle;
	}
	while (low-- > 0) {
		const struct source_node *node = source_cfg_node(cfg, low);

		if (node->kind == NODE_JOIN)
			continue;
		if (position(node->last_line, node->last_column) < position(line, column))
			break;
		found = low;
		if (column)
			break;
	}
	return found;
}
