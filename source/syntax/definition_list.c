#include "source/syntax/definition_list.h"

#include "lib/util/array.h"

/* Of modules and impls. */
#define MAX_NESTING 32

struct c_conditional {
	uint32_t outer; /* the condition around it */
	int depth;	/* of the braces at its #if */
};

struct c_scan {
	GArray *found, *conditionals;
	uint32_t condition, conditions;
	int depth;		       /* of braces, but for those of namespaces */
	int parentheses;	       /* the rest is of the declaration so far */
	struct listed_definition next; /* `name` is NULL until there is one */
	bool is_named;		       /* initialisers follow, so the name is final */
	bool is_namespace, has_initialiser;
};

/* Each arm starts at the depth of its #if, since any of them may open the same body. */
static void c_directive_scan(struct c_scan *scan, const struct source_token *at)
{
	if (at->kind == TOKEN_IF)
		array_add(struct c_conditional, scan->conditionals, .outer = scan->condition,
			  .depth = scan->depth);
	if (!scan->conditionals->len)
		return;

	struct c_conditional innermost = g_array_index(scan->conditionals, struct c_conditional,
						       scan->conditionals->len - 1);

	scan->condition = at->kind == TOKEN_ENDIF ? innermost.outer : ++scan->conditions;
	if (at->kind == TOKEN_ELSE)
		scan->depth = innermost.depth;
	scan->conditionals->len -= at->kind == TOKEN_ENDIF;
}

static void c_declaration_end(struct c_scan *scan)
{
	scan->next = (struct listed_definition){ 0 };
	scan->parentheses = 0;
	scan->is_named = scan->is_namespace = scan->has_initialiser = false;
}

static void c_declaration_scan(struct c_scan *scan, const struct source_token *at)
{
	scan->parentheses += token_equals(at, "(") - token_equals(at, ")");
	if (scan->parentheses > 0)
		return;
	scan->is_named |= scan->next.name && token_equals(at, ":");
	scan->has_initialiser |= token_is_one_of(at, "= operator");
	scan->is_namespace |= token_equals(at, "namespace") ||
			      (at->kind == TOKEN_QUOTED && token_equals(at + 1, "{"));
	scan->next.is_on_demand |=
		token_is_one_of(at, "inline __inline __inline__ template constexpr consteval");
	if (at->kind == TOKEN_IDENTIFIER && token_equals(at + 1, "(") && !scan->is_named &&
	    !token_is_in_capitals(at) && !token_equals(at, "__attribute__")) {
		scan->next.name = at;
		scan->next.condition = scan->condition;
	}
	if (token_is_one_of(at, "; }") || (token_equals(at, "{") && scan->is_namespace))
		c_declaration_end(scan);
	else if (token_equals(at, "{"))
		scan->depth = 1;
}

static void c_definitions_list(GArray *found, const struct source_token *at)
{
	g_autoptr(GArray) conditionals = array_new(struct c_conditional);
	struct c_scan scan = { .found = found, .conditionals = conditionals };

	for (; at->kind != TOKEN_END; at++) {
		if (at->kind == TOKEN_IF || at->kind == TOKEN_ELSE || at->kind == TOKEN_ENDIF) {
			c_directive_scan(&scan, at);
		} else if (!scan.depth) {
			c_declaration_scan(&scan, at);
		} else if (!(scan.depth += token_equals(at, "{") - token_equals(at, "}"))) {
			scan.next.last_line = at->start.line;
			if (scan.next.name && !scan.has_initialiser)
				array_append(found, &scan.next);
			c_declaration_end(&scan);
		}
	}
}

/* The braces or the semicolon that end an item of Rust or a declaration of Go. */
static const struct source_token *item_end(const struct source_token *at,
					   enum source_language language)
{
	while (at->kind != TOKEN_END && at->kind != TOKEN_CLOSE && !token_equals(at, ";") &&
	       !(token_equals(at, "{") &&
		 (language == LANGUAGE_RUST || token_equals(token_skip(at), ";"))))
		at = token_skip(at);
	return at;
}

static void definition_add(GArray *found, const struct source_token *name,
			   const struct source_token *body, uint32_t condition)
{
	if (name->kind == TOKEN_IDENTIFIER && token_equals(body, "{") && body->match)
		array_add(struct listed_definition, found, .name = name,
			  .last_line = body[body->match].start.line, .condition = condition);
}

static void rust_items_list(GArray *found, const struct source_token *at, uint32_t outer, int depth)
{
	for (uint32_t condition = outer; at->kind != TOKEN_END && at->kind != TOKEN_CLOSE;
	     at = token_skip(at)) {
		const struct source_token *end =
			token_is_one_of(at, "fn impl mod trait") ? item_end(at, LANGUAGE_RUST) : at;

		if (token_equals(at, "#") && token_equals(at + 1, "[") &&
		    token_is_one_of(at + 2, "cfg test bench"))
			condition = at->start.line;
		if (token_equals(at, "fn"))
			definition_add(found, at + 1, end, condition);
		else if (end != at && token_equals(end, "{") && end->match && depth < MAX_NESTING)
			rust_items_list(found, end + 1, condition, depth + 1);
		if (end->kind == TOKEN_END || end->kind == TOKEN_CLOSE)
			return;
		at = end;
		if (token_is_one_of(at, "; {"))
			condition = outer;
	}
}

static void go_definitions_list(GArray *found, const struct source_token *at)
{
	for (; at->kind != TOKEN_END; at = token_skip(at))
		if (token_equals(at, "func") && token_equals(at - 1, ";"))
			definition_add(found,
				       token_equals(at + 1, "(") ? token_skip(at + 1) : at + 1,
				       item_end(at, LANGUAGE_GO), 0);
}

GArray *definitions_list(const struct source_token *first, enum source_language language)
{
	GArray *found = array_new(struct listed_definition);

	if (language == LANGUAGE_RUST)
		rust_items_list(found, first, 0, 0);
	else if (language == LANGUAGE_GO)
		go_definitions_list(found, first);
	else if (language != LANGUAGE_UNKNOWN)
		c_definitions_list(found, first);
	return found;
}
