/* What the files of the C and C++ parser share. Ranges are as in grammar.h. */
#pragma once

#include "source/syntax/expression_parser.h"

/* c_definition.c */
void c_definitions_find(struct definition_search *search);

/* c_expression.c */
const struct source_token *c_skip(const struct source_token *at, const struct source_token *first,
				  const struct source_token *end);
const struct source_token *cxx_skip(const struct source_token *at, const struct source_token *first,
				    const struct source_token *end);
const struct source_token *c_scan(struct graph_builder *builder, const struct source_token *at,
				  struct expression_context *context);

/* Whether a lambda can start at this "[", to judge by its neighbours. */
bool cxx_may_start_lambda(const struct source_token *at, const struct source_token *first);

/* The opening brace of the lambda that starts at this "[", or NULL. */
const struct source_token *cxx_lambda_body(const struct source_token *at,
					   const struct source_token *end);

/* c_declaration.c */
enum c_effect {
	C_EFFECT_NONE, /* a declaration that does nothing */
	C_EFFECT_POSSIBLE,
	C_EFFECT_CERTAIN,
};

/* Judges a declaration or an expression statement, given without its semicolon. */
enum c_effect c_statement_effect(const struct grammar *grammar, const struct source_token *first,
				 const struct source_token *end);

/* c_parser.c: adds the statements between the braces of a statement expression. */
void c_statement_expression_parse(struct graph_builder *builder, const struct source_token *open);
