/* Finds where a machine function's indirect jumps can go. Too many targets are safe; too few are
 * not. */
#pragma once

#include "preprocess/code/disassembler.h"

struct jump_tables {
	GArray *open_targets; /* addresses that a jump may reach, though no link says so */
	GArray *open_jumps;   /* addresses of jumps that may go elsewhere than their links, in order
			       */
	bool any_unresolved;  /* a jump has no table: it is a tail call, or its table was not found
			       */
};

/* Adds a link to the listing for each jump and target. */
void jump_tables_resolve(struct jump_tables *result, struct object *object,
			 struct disassembly *disassembly);
void jump_tables_clear(struct jump_tables *result);
