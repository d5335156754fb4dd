/*
 * Says which jumps a macro hides, by reading its #define or macro_rules!. It looks in the file that
 * uses the macro, and then in the nearest of the headers that the file includes. Every definition
 * found counts, whichever #if it is under.
 */
#pragma once

#include "source/source.h"
#include "source/syntax/tokenizer.h"

enum macro_jump {
	MACRO_DEFINED = 1 << 0, /* without it the name is a function, or a macro from elsewhere */
	MACRO_RETURNS = 1 << 1, /* also by Rust's `?` */
	MACRO_GOTOS = 1 << 2,	/* to a label that is not its own; also Rust's `break 'label` */
	MACRO_BREAKS = 1 << 3,	/* out of a loop or switch that is not its own */
	MACRO_CONTINUES = 1 << 4,
	MACRO_THROWS = 1 << 5,
	MACRO_BRANCHES = 1 << 6, /* past some of its own text */
};

/* Keeps the headers that it has read, so make one for all files. It reads nothing until asked. */
struct macro_table *macro_table_new(void);
void macro_table_free(struct macro_table *table);

typedef struct macro_table MacroTable;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MacroTable, macro_table_free)

/* Where a macro is used. The file has text, and outlives the table. */
struct macro_context {
	struct macro_table *table;
	const struct source_file *file;
	enum source_language language;
};

/* A mask of enum macro_jump for the name, which includes those of the macros that it uses. */
unsigned int macro_jumps(const struct macro_context *context, const char *name, size_t length);

/*
 * The same, less MACRO_DEFINED, for a run of a statement graph's tokens: their own keywords, as in
 * the argument of `CHECK(p, return -1)`, and every macro that they name.
 */
unsigned int macro_jumps_in(const struct macro_context *context, const struct source_token *first,
			    size_t count);

enum macro_role {
	MACRO_ROLE_NONE,
	MACRO_ROLE_SWITCH, /* the heading of one */
	MACRO_ROLE_CASE,   /* a label */
	MACRO_ROLE_JUMP,   /* statements of which the last is a jump, so that none runs after it */
};

/* What a macro of C or C++ stands for, if all its definitions agree. `context` may be NULL. */
enum macro_role macro_role_of(const struct macro_context *context, const struct source_token *name);

/* A GBytes for each definition, from its name on. The caller frees the array. */
GPtrArray *macro_definitions_find(const struct macro_context *context, const char *name);

/* Of the first token of a definition: whether a bracket follows it with no space between. */
static inline bool macro_has_parameters(const struct source_token *name)
{
	return token_equals(name + 1, "(") && name[1].text == name->text + name->length;
}
