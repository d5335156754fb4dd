#include "debuginfo/constants.h"

#include <dwarf.h>
#include <string.h>

/* Namespaces and classes nest no deeper in a real program. */
#define MAX_DEPTH 32

struct constant {
	int64_t value;
	bool is_ambiguous;
};

struct constant_table {
	GHashTable *units; /* from a unit's entry to a table of struct constant by name */
};

struct constant_table *constant_table_new(void)
{
	struct constant_table *table = g_new(struct constant_table, 1);

	table->units = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	return table;
}

void constant_table_free(struct constant_table *table)
{
	g_hash_table_unref(table->units);
	g_free(table);
}

/* Compilers write a negative value as DW_FORM_sdata, and any other in as few bytes as it fits. */
static bool value_read(Dwarf_Die *die, int64_t *value)
{
	Dwarf_Attribute attribute;

	return dwarf_attr(die, DW_AT_const_value, &attribute) &&
	       (attribute.form == DW_FORM_sdata || attribute.form == DW_FORM_implicit_const
			? dwarf_formsdata(&attribute, value)
			: dwarf_formudata(&attribute, (Dwarf_Word *)value)) == 0;
}

static void constant_add(GHashTable *constants, Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	struct constant added = { 0 }, *known;

	if (!name || !value_read(die, &added.value))
		return;
	/* Go writes the package first. */
	name = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
	if ((known = g_hash_table_lookup(constants, name)))
		known->is_ambiguous |= known->value != added.value;
	else
		g_hash_table_insert(constants, (char *)name, g_memdup2(&added, sizeof(added)));
}

static void constants_read(GHashTable *constants, Dwarf_Die *parent, bool has_classes, int depth)
{
	Dwarf_Die die;

	for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_enumerator || tag == DW_TAG_constant)
			constant_add(constants, &die);
		else if (depth < MAX_DEPTH &&
			 (tag == DW_TAG_enumeration_type || tag == DW_TAG_namespace ||
			  (has_classes &&
			   (tag == DW_TAG_class_type || tag == DW_TAG_structure_type))))
			constants_read(constants, &die, has_classes, depth + 1);
	}
}

bool constant_find(struct constant_table *table, Dwarf_Die *unit, const char *name, int64_t *value)
{
	GHashTable *constants = g_hash_table_lookup(table->units, unit->addr);

	if (!constants) {
		int language = dwarf_srclang(unit);

		constants = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
		g_hash_table_insert(table->units, unit->addr, constants);
		constants_read(constants, unit,
			       language != DW_LANG_C89 && language != DW_LANG_C99 &&
				       language != DW_LANG_C11,
			       0);
	}

	const struct constant *found = g_hash_table_lookup(constants, name);

	*value = found ? found->value : 0;
	return found && !found->is_ambiguous;
}
