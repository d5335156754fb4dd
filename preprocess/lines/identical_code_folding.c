#include "preprocess/lines/identical_code_folding.h"

#include <dwarf.h>

#include "debuginfo/index.h"
#include "debuginfo/names.h"

/* Namespaces nest no deeper in a real program. */
#define MAX_DEPTH 32

struct folding {
	/* For a program, or a unit of a kernel: from the symbol of each definition to its line. */
	GHashTable *definitions;
};

struct folding *folding_new(void)
{
	struct folding *folding = g_new(struct folding, 1);

	folding->definitions =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	return folding;
}

void folding_free(struct folding *folding)
{
	g_hash_table_unref(folding->definitions);
	g_free(folding);
}

/* A unit that only calls a constructor describes it as an instance of its declaration. */
static bool subprogram_is_declaration(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	return dwarf_hasattr(die, DW_AT_declaration) ||
	       (dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin) &&
		dwarf_hasattr(&origin, DW_AT_declaration));
}

static void definitions_read(GHashTable *lines, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
		Dwarf_Attribute attribute;
		int line;

		if (dwarf_tag(&die) == DW_TAG_namespace && depth < MAX_DEPTH)
			definitions_read(lines, &die, depth + 1);
		if (dwarf_tag(&die) != DW_TAG_subprogram || subprogram_is_declaration(&die) ||
		    dwarf_decl_line(&die, &line) != 0)
			continue;

		const char *symbol =
			dwarf_formstring(dwarf_attr_integrate(&die, DW_AT_linkage_name, &attribute))
				?: dwarf_diename(&die);

		if (symbol)
			g_hash_table_insert(lines, (char *)symbol, GINT_TO_POINTER(line));
	}
}

/* A kernel is linked without folding, so only the compiler can have done it, within one unit. */
static GHashTable *definitions_of(struct folding *folding, const struct function_info *debuginfo)
{
	struct object *object = debuginfo->object;
	Dwarf_Die unit = debuginfo->unit;
	void *key = object->kind == OBJECT_USER ? object : unit.addr;
	GHashTable *lines = g_hash_table_lookup(folding->definitions, key);

	if (lines)
		return lines;
	lines = g_hash_table_new(g_str_hash, g_str_equal);
	g_hash_table_insert(folding->definitions, key, lines);
	if (object->kind != OBJECT_USER) {
		definitions_read(lines, &unit, 0);
		return lines;
	}
	for (Dwarf_CU *each = NULL;
	     dwarf_get_units(object->dwarf, each, &each, NULL, NULL, NULL, NULL) == 0;)
		if (object_full_unit(object, each, &unit))
			definitions_read(lines, &unit, 0);
	return lines;
}

/* An alias has no definition of its own, and the instances of a template share their line. */
char *folding_find_other(struct folding *folding, const struct function_info *debuginfo)
{
	struct index *index = debuginfo->object->index;
	uint32_t first = index_symbols_up_to(index, debuginfo->entry - 1);
	uint32_t end = index_symbols_up_to(index, debuginfo->entry);

	for (uint32_t row = first; debuginfo->described && end > first + 1 && row < end; row++) {
		const char *symbol = index_string(index, index_symbol(index, row)->name);
		uint32_t line = GPOINTER_TO_UINT(
			g_hash_table_lookup(definitions_of(folding, debuginfo), symbol));

		if (line && line != function_info_scope(debuginfo, 0)->declared.line)
			return name_of_symbol(debuginfo->object, symbol);
	}
	return NULL;
}
