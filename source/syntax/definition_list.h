/* Lists the functions that a file's text defines, without the help of debuginfo. */
#pragma once

#include "source/syntax/tokenizer.h"

struct listed_definition {
	const struct source_token *name;
	uint32_t last_line;
	/* The same for all that one arm of an #if, or one #[cfg], decides on; 0 under none. */
	uint32_t condition;
	bool is_on_demand; /* it is inline or a template, so it is compiled only where it is used */
};

/*
 * Gives struct listed_definition. Members that are defined in their class, operators, closures and
 * functions that macros name are left out. The brackets of Rust and Go must have been matched.
 */
GArray *definitions_list(const struct source_token *first, enum source_language language);
