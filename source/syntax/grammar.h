/*
 * What differs between the languages. A range of tokens runs from `first` to before `end`, and
 * holds whole pairs of brackets.
 */
#pragma once

#include "source/syntax/graph_builder.h"

/* Where in an expression the scan is. */
struct expression_context {
	const struct source_token *first, *end; /* of the innermost brackets or operand */
	bool is_conditional;			/* the node can run without getting here */
	bool is_argument;			/* of sizeof, or of what may be a macro */
};

struct grammar {
	/* Offers the search each definition on its line that may be the function's. */
	void (*find)(struct definition_search *search);

	/* Adds the nodes from the entry on. Gives the body's closing brace, if it has one. */
	const struct source_token *(*parse)(struct graph_builder *builder,
					    const struct definition *definition);

	/*
	 * The token after `at`, or after the whole construct that starts there if operators in it
	 * are not the expression's own: brackets, template arguments, a closure.
	 */
	const struct source_token *(*skip)(const struct source_token *at,
					   const struct source_token *first,
					   const struct source_token *end);

	/*
	 * Handles a construct at `at` that only this language has in expressions, and gives the
	 * token after it. NULL leaves the token to the common rules.
	 */
	const struct source_token *(*scan)(struct graph_builder *builder,
					   const struct source_token *at,
					   struct expression_context *context);

	bool has_preprocessor; /* and `?:` */
};

extern const struct grammar c_grammar, cxx_grammar, rust_grammar, go_grammar;
