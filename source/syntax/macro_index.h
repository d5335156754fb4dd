/* The macros and the #include lines of one file. It is scanned, which is far quicker than tokens.
 */
#pragma once

#include "source/syntax/tokenizer.h"

struct include_line {
	char *name;
	bool is_quoted;
};

struct macro_index {
	char *directory; /* the file's, or NULL */
	GBytes *text;
	bool is_rust;
	GArray *definitions; /* struct macro_definition */
	GHashTable *latest;  /* a name, where the text has it, to 1 + its last definition's index */
	GArray *includes;    /* struct include_line */
};

/* Takes `directory` and `text`, which must have a NUL after its last byte. */
struct macro_index *macro_index_new(char *directory, GBytes *text, bool is_rust);
void macro_index_free(struct macro_index *index);

/* Adds to `texts` a GBytes for each definition of `name`, from that name on. */
void macro_index_find(const struct macro_index *index, const char *name, GPtrArray *texts);
