#include "debuginfo/declaration.h"

#include <dwarf.h>

/* Go nests blocks as its source does. Deeper than this is damage. */
#define MAX_NESTING 64

bool declaration_is_go(Dwarf_Die *die)
{
	Dwarf_Die unit;

	return dwarf_diecu(die, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Go;
}

static bool inlined_call_find(Dwarf_Die *parent, Dwarf_Die *call, int nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return false;
	do {
		*call = die;
		if (dwarf_tag(&die) == DW_TAG_inlined_subroutine ||
		    (dwarf_tag(&die) == DW_TAG_lexical_block &&
		     inlined_call_find(&die, call, nesting + 1)))
			return true;
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

/* Its line is 0 if the copy has no row. */
static struct line_row first_row(struct file_table *table, Dwarf_Die *copy)
{
	g_autoptr(GArray) rows = array_new(struct line_row);
	Dwarf_Addr base, start, end;

	line_program_index(&table->program, table->object);
	for (ptrdiff_t next = 0;
	     !rows->len && (next = dwarf_ranges(copy, next, &base, &start, &end)) > 0;)
		line_program_rows(&table->program, (struct range){ start, end }, rows);
	return rows->len ? g_array_index(rows, struct line_row, 0) : (struct line_row){ 0 };
}

/*
 * A function's first row is its heading. That of an inlined copy is only some line of its body, and
 * is in another file if it starts with a call that was inlined too.
 */
static void declaration_complete(struct object *object, Dwarf_Die *copy, struct declaration *found)
{
	bool is_inlined = dwarf_tag(copy) == DW_TAG_inlined_subroutine;
	Dwarf_Die call;

	if (is_inlined && inlined_call_find(copy, &call, 0)) {
		found->file = file_table_entry_of(object, &call, DW_AT_call_file, &found->table);
		return;
	}

	struct file_table *table = file_table_of(object, copy);
	struct line_row row = first_row(table, copy);

	if (!row.line)
		return;
	found->table = table;
	found->file = file_table_entry(table, row.file);
	if (!found->line && !is_inlined)
		found->line = row.line;
}

/* GCC gives a lambda no position, but its first parameter points to a class that has one. */
static bool closure_class_find(Dwarf_Die *copy, Dwarf_Die *class)
{
	Dwarf_Attribute attribute;

	if (g_strcmp0(dwarf_diename(copy), "operator()") != 0 ||
	    !dwarf_formref_die(dwarf_attr_integrate(copy, DW_AT_object_pointer, &attribute), class))
		return false;
	for (int i = 0;
	     i < MAX_NESTING &&
	     dwarf_formref_die(dwarf_attr_integrate(class, DW_AT_type, &attribute), class);
	     i++)
		if (dwarf_hasattr(class, DW_AT_decl_line))
			return true;
	return false;
}

struct declaration declaration_of(struct object *object, Dwarf_Die *copy)
{
	struct declaration found = { 0 };
	Dwarf_Attribute attribute;
	Dwarf_Word line = 0;
	Dwarf_Die class;

	if (!dwarf_hasattr_integrate(copy, DW_AT_decl_line) && closure_class_find(copy, &class))
		copy = &class;
	dwarf_formudata(dwarf_attr_integrate(copy, DW_AT_decl_line, &attribute), &line);
	found.line = MIN(line, UINT32_MAX);
	found.file = file_table_entry_of(object, copy, DW_AT_decl_file, &found.table);
	/* The body of one of GCC's coroutines is in an artificial function with no position. */
	if ((!found.file || !found.line) &&
	    (declaration_is_go(copy) || (dwarf_tag(copy) == DW_TAG_subprogram &&
					 dwarf_hasattr_integrate(copy, DW_AT_artificial))))
		declaration_complete(object, copy, &found);
	if (found.line > MAP_MAX_LINE)
		found.line = 0;
	return found;
}
