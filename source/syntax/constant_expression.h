/* The numbers that constant expressions, case labels and patterns of Rust's `match` stand for. */
#pragma once

#include "source/syntax/macro_definitions.h"

struct value_range {
	int64_t low, high;
};

/* What names mean where the text is. */
struct constant_scope {
	const struct macro_context *macros;
	bool (*find)(const void *context, const char *name, int64_t *value); /* what is no macro */
	const void *context;
};

/*
 * Appends a struct value_range for each alternative in the tokens of a SYNTAX_ARM, and none for a
 * default. False unless all are integer constant expressions whose values are certain.
 */
bool case_label_read(const struct constant_scope *scope, const struct source_token *first,
		     const struct source_token *end, GArray *ranges);

/*
 * False unless the tokens are an integer constant expression, a truth value or a null pointer.
 * Nobody negates a constant to get a positive one, so `-NAME` in capitals is some negative number
 * even if its definition is not found.
 */
bool constant_read(const struct constant_scope *scope, const struct source_token *first,
		   const struct source_token *end, struct value_range *range);

/* False unless the tokens are one number or character, perhaps negated, or a null pointer. */
bool literal_read(const struct source_token *first, const struct source_token *end,
		  enum source_language language, int64_t *value);
