/* Finds the conditions, calls and inner statements of an expression, in any of the languages. */
#pragma once

#include "source/syntax/grammar.h"

/* Whether an operator after this token is a binary or postfix one. */
bool token_ends_operand(const struct source_token *token);

/* The token after the ">" that closes the "<" at `open`, or NULL. */
const struct source_token *angle_brackets_end(const struct source_token *open,
					      const struct source_token *end);

/* The first of `words` outside brackets, or else `end`. */
const struct source_token *tokens_find(const struct source_token *at,
				       const struct source_token *end, const char *words);

/* Notes calls and flags for the node that has begun, and adds the statements inside it. */
void expression_scan(struct graph_builder *builder, struct expression_context context);

/* Notes the call of `name`, whose arguments `open` brackets. */
struct syntax_call *call_add(struct graph_builder *builder, const struct source_token *name,
			     const struct source_token *open,
			     const struct expression_context *context);

/* Notes a call, scans its arguments, and gives the token after them. */
const struct source_token *call_scan(struct graph_builder *builder, const struct source_token *name,
				     const struct source_token *open,
				     const struct expression_context *context);

/* Call it before adding statements inside an expression, and open the result after them. */
struct edge_list expression_bypass(struct graph_builder *builder,
				   const struct expression_context *context);

/* As expression_scan(), but &&, || and ?: at the top of the value get their conditions. */
void value_parse(struct graph_builder *builder, const struct source_token *first,
		 const struct source_token *end);

/* Adds a finished node for the text from `first` to `end`, which has that value in it. */
uint32_t value_node_add(struct graph_builder *builder, enum syntax_kind kind,
			const struct source_token *first, const struct source_token *end,
			const struct source_token *value, const struct source_token *value_end);

/*
 * Adds a test for the text from `first` to `end`, and the conditions of the expression in it. It
 * becomes the guard. The edges on which it holds are left open, and the others are returned.
 */
struct edge_list test_parse(struct graph_builder *builder, const struct source_token *first,
			    const struct source_token *end, const struct source_token *expression,
			    const struct source_token *expression_end);

/* The conditions alone, with edges as for test_parse(). */
struct edge_list conditions_parse(struct graph_builder *builder, const struct source_token *first,
				  const struct source_token *end);

struct syntax_comparison comparison_parse(const struct grammar *grammar,
					  const struct source_token *tokens, struct map_span span);
