#include "preprocess/lines/identical_code_folding.h"

#include <dwarf.h>

#include "debuginfo/index.h"
#include "debuginfo/names.h"

/* Namespaces nest no deeper in a real program. */
#define MAX_DEPTH 32

/* A thunk is a jump, after at most a landing mark and ftrace's stub. */
#define MAX_THUNK_SIZE 20

/* How many symbols to either side of a function a jump to it or a copy of it is looked for. */
#define WRAPPER_REACH 256

struct folding {
	/* For a program or a unit: from the symbol of each definition to its line. */
	GHashTable *definitions;
	GHashTable *jump_targets; /* from a symbol to what jump_targets_from() gave */
};

struct folding *folding_new(void)
{
	struct folding *folding = g_new(struct folding, 1);

	folding->definitions =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	folding->jump_targets = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return folding;
}

void folding_free(struct folding *folding)
{
	g_hash_table_unref(folding->definitions);
	g_hash_table_unref(folding->jump_targets);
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

/* The definitions of the function's unit, or of its whole program. */
static GHashTable *definitions_of(struct folding *folding, const struct function_info *debuginfo,
				  bool of_program)
{
	struct object *object = debuginfo->object;
	Dwarf_Die unit = debuginfo->unit;
	void *key = of_program ? object : unit.addr;
	GHashTable *lines = g_hash_table_lookup(folding->definitions, key);

	if (lines)
		return lines;
	lines = g_hash_table_new(g_str_hash, g_str_equal);
	g_hash_table_insert(folding->definitions, key, lines);
	if (!of_program) {
		definitions_read(lines, &unit, 0);
		return lines;
	}
	for (Dwarf_CU *each = NULL;
	     dwarf_get_units(object->dwarf, each, &each, NULL, NULL, NULL, NULL) == 0;)
		if (object_full_unit(object, each, &unit))
			definitions_read(lines, &unit, 0);
	return lines;
}

/*
 * An alias has no definition of its own, and the instances of a template share their line. A kernel
 * is linked without folding, so only the compiler can have done it, within one unit.
 */
static const char *folded_alias_find(struct folding *folding, const struct function_info *debuginfo)
{
	struct index *index = debuginfo->object->index;
	uint32_t first = index_symbols_up_to(index, debuginfo->entry - 1);
	uint32_t end = index_symbols_up_to(index, debuginfo->entry);

	for (uint32_t row = first; end > first + 1 && row < end; row++) {
		const char *symbol = index_string(index, index_symbol(index, row)->name);
		uint32_t line = GPOINTER_TO_UINT(g_hash_table_lookup(
			definitions_of(folding, debuginfo, debuginfo->object->kind == OBJECT_USER),
			symbol));

		if (line && line != function_info_scope(debuginfo, 0)->declared.line)
			return symbol;
	}
	return NULL;
}

/* Where a function that does nothing but jump goes, or 0. */
static uint64_t thunk_target(struct decoder *decoder, const struct index_symbol *symbol)
{
	struct instruction at = { .address = symbol->address };

	while (symbol->size <= MAX_THUNK_SIZE &&
	       decoder_decode(decoder, at.address + at.size, symbol->address + symbol->size, &at))
		if (at.kind != INSTRUCTION_INERT)
			return at.kind == INSTRUCTION_JUMP ? at.target : 0;
	return 0;
}

/* thunk_target() for the WRAPPER_REACH symbols from `first`. */
static const uint64_t *jump_targets_from(struct folding *folding, struct index *index,
					 struct decoder *decoder, uint32_t first)
{
	const void *key = index_symbol(index, first);
	uint64_t *targets = g_hash_table_lookup(folding->jump_targets, key);

	if (targets)
		return targets;
	targets = g_new0(uint64_t, WRAPPER_REACH);
	g_hash_table_insert(folding->jump_targets, (void *)key, targets);
	for (uint32_t i = 0; i < MIN(WRAPPER_REACH, index_header(index)->function_symbols - first);
	     i++)
		targets[i] = thunk_target(decoder, index_symbol(index, first + i));
	return targets;
}

/* Whether the symbol is a function of the unit's source whose code has no DWARF. */
static bool symbol_is_undescribed(struct folding *folding, const struct function_info *debuginfo,
				  const struct index_symbol *symbol)
{
	Dwarf_Die subprogram;

	return g_hash_table_contains(definitions_of(folding, debuginfo, false),
				     index_string(debuginfo->object->index, symbol->name)) &&
	       !object_subprogram_at(debuginfo->object, symbol->address, &subprogram);
}

/* Whether the code at an address is that of the function, but for distances to other things. */
static bool code_is_copy(const struct disassembly *disassembly, const struct symbol *original,
			 uint64_t address)
{
	struct instruction own = { .address = original->address }, other;

	for (uint64_t offset = 0; offset < original->size; offset += own.size) {
		if (!decoder_decode(disassembly->decoder, original->address + offset,
				    original->address + original->size, &own) ||
		    !decoder_decode(disassembly->decoder, address + offset,
				    address + original->size, &other) ||
		    own.size != other.size)
			return false;
		if (memcmp(disassembly_bytes(disassembly, &own),
			   disassembly_bytes(disassembly, &other), own.size) != 0 &&
		    (own.target != other.target || own.reference != other.reference ||
		     (!own.target && !own.reference)))
			return false;
	}
	return true;
}

/*
 * GCC gives a folded function that needs an address of its own a jump to the other, or a copy of
 * it. Neither has DWARF. Its direct callers are sent to the other function all the same.
 */
static const char *folded_wrapper_find(struct folding *folding,
				       const struct function_info *debuginfo,
				       const struct disassembly *disassembly)
{
	struct index *index = debuginfo->object->index;
	const struct symbol *own = object_symbol_at(debuginfo->object, debuginfo->entry);
	uint32_t middle =
		index_symbols_up_to(index, debuginfo->entry) / WRAPPER_REACH * WRAPPER_REACH;
	uint32_t end = MIN(middle + 2 * WRAPPER_REACH, index_header(index)->function_symbols);
	const uint64_t *targets = NULL;

	for (uint32_t row = middle - MIN(middle, WRAPPER_REACH); own && row < end; row++) {
		const struct index_symbol *symbol = index_symbol(index, row);

		if (!targets || row % WRAPPER_REACH == 0)
			targets = jump_targets_from(folding, index, disassembly->decoder, row);
		if (symbol->address != own->address &&
		    (targets[row % WRAPPER_REACH] == own->address ||
		     (symbol->size == own->size &&
		      code_is_copy(disassembly, own, symbol->address))) &&
		    symbol_is_undescribed(folding, debuginfo, symbol))
			return index_string(index, symbol->name);
	}
	return NULL;
}

char *folding_find_other(struct folding *folding, const struct function_info *debuginfo,
			 const struct disassembly *disassembly)
{
	if (!debuginfo->described)
		return NULL;

	const char *symbol = folded_alias_find(folding, debuginfo)
				     ?: folded_wrapper_find(folding, debuginfo, disassembly);

	return symbol ? name_of_symbol(debuginfo->object, symbol) : NULL;
}
