/* Splits the body of a C or C++ function into tokens, without comments or preprocessor lines. */
#pragma once

#include "source/source.h"

struct token {
	const char *text; /* in the source file's lines; not terminated */
	uint32_t length;
	uint32_t line, column;
};

/* Says whether the compiler made anything of the lines `first` to `last`. */
typedef bool lines_have_code(const void *context, uint32_t first, uint32_t last);

/*
 * The tokens from the opening to the closing brace of the function declared at `line` and `column`,
 * or NULL if there is none. Of an #if's branches, only one that has code is taken.
 */
GArray *tokens_read(const struct source_file *file, uint32_t line, uint32_t column,
		    lines_have_code *have_code, const void *context);

bool token_is(const struct token *token, const char *text);
bool token_is_name(const struct token *token);
