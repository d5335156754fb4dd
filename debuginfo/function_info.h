/*
 * What DWARF says of one subprogram: its code ranges, the functions inlined in it, and its line
 * rows.
 */
#pragma once

#include "debuginfo/finder.h"
#include "debuginfo/source_file.h"
#include "lib/util/address_array.h"

struct file_entry;
struct file_table;

/* A position in the source, in one of the function's scopes. */
struct place {
	struct source_file *file; /* NULL where the code has no line */
	uint32_t line, column;
	uint32_t scope;
};

/* One copy of a function. Scope 0 is the subprogram's own, and parents come before children. */
struct scope {
	Dwarf_Die die;
	const void *origin; /* the same for all copies of a function in a unit; may be NULL */
	struct place declared;
	struct place call; /* call.scope is the parent, MAP_NONE for scope 0 */
	uint64_t entry;
	uint32_t entry_view;
	uint32_t depth;
	uint32_t descendants; /* they follow it */
	bool unmarked; /* it has no markers though its unit has: GCC 12 leaves them out of templates
			*/
	bool rejoined; /* GCC split its tail off, then inlined that back */
	bool wraps;    /* a macro declared it on the same line as the function that it only calls */
	bool wrapped;  /* it is that function */
};

struct scope_range {
	struct range range; /* may be empty */
	uint32_t scope;
};

/* Rows at one address are in the order they run. The last describes the instruction. */
struct row {
	uint64_t address;
	struct place place;
	bool begins; /* the line table calls it a statement */
	bool stray;  /* it is outside the text of every function here, so its scope is a guess */
};

struct call_site {
	uint64_t return_address;
	Dwarf_Die callee;
};

struct function_info {
	struct object *object;
	struct source_files *sources;
	GHashTable *files; /* from a struct file_entry to its struct source_file */
	const char *symbol;
	uint64_t entry;
	bool is_label;	/* it is assembly with lines but no entry of its own, and its scope is the
			   unit */
	bool described; /* by DWARF. If not, it has one scope without entry or place, and no rows */
	/*
	 * GCC, when it optimises, marks where each statement begins apart from its instructions,
	 * and keeps those marks in source order. Otherwise rows only say whose each instruction is.
	 */
	bool has_markers;
	Dwarf_Die unit;
	GArray *ranges; /* struct range, in order */
	GArray *scopes, *scope_ranges;
	GArray *rows, *calls; /* by address */
};

/* NULL if the subprogram has no code. */
struct function_info *function_info_read(const struct match *match, struct source_files *sources);
void function_info_free(struct function_info *debuginfo);

typedef struct function_info FunctionInfo;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionInfo, function_info_free)

static inline struct scope *function_info_scope(const struct function_info *debuginfo,
						uint32_t index)
{
	return &g_array_index(debuginfo->scopes, struct scope, index);
}

/* Whether `inner` is `outer`, or is inlined in it at any depth. */
static inline bool function_info_scope_holds(const struct function_info *debuginfo, uint32_t outer,
					     uint32_t inner)
{
	return inner - outer <= function_info_scope(debuginfo, outer)->descendants;
}

static inline struct row *function_info_row(const struct function_info *debuginfo, uint32_t index)
{
	return &g_array_index(debuginfo->rows, struct row, index);
}

/* Whether it is the last row at its address, and so the instruction's own. */
static inline bool function_info_row_describes(const struct function_info *debuginfo,
					       const struct row *row)
{
	return row == function_info_row(debuginfo, debuginfo->rows->len - 1) ||
	       row[1].address > row->address;
}

static inline bool function_info_scope_has_markers(const struct function_info *debuginfo,
						   uint32_t scope)
{
	return debuginfo->has_markers && !function_info_scope(debuginfo, scope)->unmarked;
}

/* The source file that an entry of a line table names. NULL gives NULL. */
struct source_file *function_info_file(struct function_info *debuginfo, struct file_table *table,
				       const struct file_entry *entry);

const char *function_info_scope_name(const struct function_info *debuginfo, uint32_t scope);

/* The scope whose entry is `die`, or MAP_NONE. */
uint32_t function_info_find_scope(const struct function_info *debuginfo, const Dwarf_Die *die);

/* GCC splits the tail of a function off as NAME.part.N, which is entered only from its head. */
bool function_info_scope_is_split_tail(const struct function_info *debuginfo, uint32_t index);

/* Where the instruction at `address` is from. */
struct place function_info_place_at(const struct function_info *debuginfo, uint64_t address);

/* The place in `scope` that `place` is, or is inlined at. False if it is outside that scope. */
bool function_info_project(const struct function_info *debuginfo, struct place *place,
			   uint32_t scope);

/* The callee that DWARF gives for the call that returns to `address`, or NULL. */
Dwarf_Die *function_info_callee(const struct function_info *debuginfo, uint64_t return_address);

static inline bool place_same_line(const struct place *a, const struct place *b)
{
	return a->line == b->line && a->file == b->file && a->scope == b->scope;
}
