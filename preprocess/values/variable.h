/* Finds the variable that a name means at a place in the source. */
#pragma once

#include "debuginfo/function_info.h"

struct variable {
	const char *name;
	Dwarf_Die die;
	uint32_t line; /* of its declaration */
	bool is_parameter;
	bool is_global;
	/* Of a local that is declared in an inner block. */
	uint32_t depth;
	Dwarf_Die block;    /* `addr` is NULL if the block has no code */
	uint32_t last_line; /* the last that has an instruction in the block */
	uint32_t next_line; /* the first after that one that has any */
};

/* The variables of one copy of a function, parameters first. An array of struct variable. */
GArray *variables_of_scope(const struct function_info *debuginfo, uint32_t scope);

/* Whether the compiler or a macro made it up, as with __func__, so that nobody wants to see it. */
bool variable_is_machinery(const struct variable *variable);

/* Whether the function's text sets it at `place` or further on. False without the text. */
bool variable_is_set_later(const struct variable *variable, const struct function_info *debuginfo,
			   const struct place *place);

bool variable_is_static(const struct variable *variable);

/* Where a name is looked up. */
struct viewpoint {
	const struct function_info *debuginfo;
	struct place place;
	uint64_t address;
};

enum visibility {
	VISIBLE,
	INVISIBLE, /* it is declared further on or in another block, or not at all */
	UNCERTAIN, /* DWARF does not show whether this is inside the block where it hides another */
};

/* The innermost visible one of that name, else any, else NULL. */
const struct variable *variables_find(GArray *variables, const char *name,
				      const struct viewpoint *viewpoint,
				      enum visibility *visibility);

/* How far a global is looked for. */
enum reach {
	REACH_UNIT,	/* what the function's own file declares */
	REACH_EXTERNAL, /* and what other files export */
	REACH_ALL,	/* and a static of another file, if it is the only one of its name */
};

/* NULL if there is none. `cache` maps strings to results, and frees both with g_free(). */
const struct variable *variables_find_global(const char *name, const struct viewpoint *viewpoint,
					     enum reach reach, GHashTable *cache);

/* Appends the names of the globals that the function's file declares. */
void variables_list_globals(const struct function_info *debuginfo, GPtrArray *names);
