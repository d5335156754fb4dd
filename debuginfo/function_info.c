#include "debuginfo/function_info.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/declaration.h"
#include "debuginfo/index.h"
#include "debuginfo/line_rows.h"

/* Deeper nesting than any compiler makes is damage, and would overflow the stack. */
#define MAX_NESTING 512

static uint32_t attribute_number(Dwarf_Attribute *attribute)
{
	Dwarf_Word number = 0;

	dwarf_formudata(attribute, &number);
	return number <= MAP_MAX_LINE ? number : 0;
}

struct source_file *function_info_file(struct function_info *debuginfo, struct file_table *table,
				       const struct file_entry *entry)
{
	struct source_file *file = entry ? g_hash_table_lookup(debuginfo->files, entry) : NULL;

	if (file || !entry)
		return file;

	g_autofree char *name = file_entry_name(entry);

	file = source_files_get(debuginfo->sources, debuginfo->object, &table->unit, name);
	g_hash_table_insert(debuginfo->files, (void *)entry, file);
	return file;
}

static struct place declaration_read(struct function_info *debuginfo, Dwarf_Die *die,
				     uint32_t scope)
{
	struct declaration declared = declaration_of(debuginfo->object, die);
	Dwarf_Attribute column;

	return (struct place){
		.file = function_info_file(debuginfo, declared.table, declared.file),
		.line = declared.line,
		.column = attribute_number(dwarf_attr_integrate(die, DW_AT_decl_column, &column)),
		.scope = scope,
	};
}

static struct place call_read(struct function_info *debuginfo, Dwarf_Die *die, uint32_t scope)
{
	struct file_table *table = NULL;
	const struct file_entry *entry =
		file_table_entry_of(debuginfo->object, die, DW_AT_call_file, &table);
	Dwarf_Attribute line, column;

	return (struct place){
		.file = function_info_file(debuginfo, table, entry),
		.line = attribute_number(dwarf_attr(die, DW_AT_call_line, &line)),
		.column = attribute_number(dwarf_attr(die, DW_AT_call_column, &column)),
		.scope = scope,
	};
}

static bool scope_is_wrapper(const struct function_info *debuginfo, const struct scope *child)
{
	const struct scope *parent = function_info_scope(debuginfo, child->call.scope);

	return parent->declared.file == child->declared.file &&
	       parent->declared.line == child->declared.line &&
	       child->call.line == child->declared.line &&
	       !g_str_equal(function_info_scope_name(debuginfo, child->call.scope),
			    function_info_scope_name(debuginfo, child->declared.scope));
}

/*
 * A tail that was split off and inlined back is a call, on the declaration's line, of the same
 * function.
 */
static bool scope_is_tail_of(const struct function_info *debuginfo, Dwarf_Die *die,
			     struct place call, uint32_t parent)
{
	const struct place *declared = &function_info_scope(debuginfo, parent)->declared;

	return call.file == declared->file && call.line == declared->line &&
	       call.column == declared->column &&
	       g_strcmp0(finder_function_name(debuginfo->object, die),
			 function_info_scope_name(debuginfo, parent)) == 0;
}

static const void *origin_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin)
		       ? origin.addr
		       : NULL;
}

static uint32_t scope_add(struct function_info *debuginfo, Dwarf_Die *die, uint32_t parent)
{
	uint32_t index = debuginfo->scopes->len;
	struct scope scope = { .die = *die,
			       .origin = origin_of(die),
			       .declared = declaration_read(debuginfo, die, index),
			       .call = { .scope = MAP_NONE } };
	Dwarf_Attribute view;
	Dwarf_Addr base, start, end;

	if (parent != MAP_NONE) {
		scope.call = call_read(debuginfo, die, parent);
		if (scope_is_tail_of(debuginfo, die, scope.call, parent)) {
			function_info_scope(debuginfo, parent)->rejoined = true;
			return parent;
		}
	}
	if (dwarf_entrypc(die, &scope.entry) != 0)
		scope.entry = 0;
	scope.entry_view = attribute_number(dwarf_attr(die, DW_AT_GNU_entry_view, &view));
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		array_add(struct scope_range, debuginfo->scope_ranges, { start, end }, index);
		if (!scope.entry)
			scope.entry = start;
	}
	if (parent != MAP_NONE) {
		scope.depth = function_info_scope(debuginfo, parent)->depth + 1;
		array_add(struct scope_range, debuginfo->scope_ranges, { scope.entry, scope.entry },
			  index);
	}
	g_array_append_val(debuginfo->scopes, scope);
	for (uint32_t outer = parent; outer != MAP_NONE;
	     outer = function_info_scope(debuginfo, outer)->call.scope)
		function_info_scope(debuginfo, outer)->descendants++;
	if (parent != MAP_NONE && scope_is_wrapper(debuginfo, &scope))
		function_info_scope(debuginfo, parent)->wraps =
			function_info_scope(debuginfo, index)->wrapped = true;
	return index;
}

static void call_add(struct function_info *debuginfo, Dwarf_Die *die, unsigned int address,
		     unsigned int callee)
{
	struct call_site call;
	Dwarf_Attribute attribute;

	if (dwarf_formaddr(dwarf_attr(die, address, &attribute), &call.return_address) == 0 &&
	    dwarf_formref_die(dwarf_attr(die, callee, &attribute), &call.callee))
		g_array_append_val(debuginfo->calls, call);
}

static void children_read(struct function_info *debuginfo, Dwarf_Die *parent, uint32_t scope,
			  int nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return;
	do {
		switch (dwarf_tag(&die)) {
		case DW_TAG_inlined_subroutine:
			children_read(debuginfo, &die, scope_add(debuginfo, &die, scope),
				      nesting + 1);
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
			children_read(debuginfo, &die, scope, nesting + 1);
			break;
		case DW_TAG_call_site:
			call_add(debuginfo, &die, DW_AT_call_return_pc, DW_AT_call_origin);
			break;
		case DW_TAG_GNU_call_site:
			call_add(debuginfo, &die, DW_AT_low_pc, DW_AT_abstract_origin);
			break;
		default:
			break;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
}

/*
 * Takes what lies in code and overlaps nothing: a linker that drops a part leaves its range behind.
 */
static void ranges_take(struct function_info *debuginfo)
{
	g_array_sort(debuginfo->scope_ranges, address_compare);
	array_each (struct scope_range, own, debuginfo->scope_ranges) {
		const struct section *section =
			object_section_at(debuginfo->object, own->range.start);
		const struct range *last = debuginfo->ranges->len
						   ? &g_array_index(debuginfo->ranges, struct range,
								    debuginfo->ranges->len - 1)
						   : NULL;

		if (section && section->executable && own->range.start < own->range.end &&
		    own->range.end - section->address <= section->size &&
		    (!last || last->end <= own->range.start))
			g_array_append_val(debuginfo->ranges, own->range);
	}
}

static void function_info_describe(struct function_info *debuginfo, Dwarf_Die subprogram)
{
	debuginfo->described = true;
	dwarf_diecu(&subprogram, &debuginfo->unit, NULL, NULL);
	scope_add(debuginfo, &subprogram, MAP_NONE);
	ranges_take(debuginfo);
	debuginfo->entry = function_info_scope(debuginfo, 0)->entry;
	children_read(debuginfo, &subprogram, 0, 0);
	g_array_sort(debuginfo->calls, address_compare);

	const struct symbol *symbol = object_symbol_at(debuginfo->object, debuginfo->entry);

	debuginfo->symbol = symbol && debuginfo->entry - symbol->address < INDEX_MAX_HEAD
				    ? symbol->name
				    : function_info_scope_name(debuginfo, 0);
	rows_read(debuginfo);
}

static void function_info_describe_label(struct function_info *debuginfo, const struct match *match)
{
	debuginfo->described = debuginfo->is_label = true;
	debuginfo->unit = match->subprogram;
	debuginfo->symbol = match->symbol->name;
	debuginfo->entry = match->symbol->address;
	array_add(struct range, debuginfo->ranges, debuginfo->entry, match->end);
	array_add(struct scope_range, debuginfo->scope_ranges,
		  .range = { debuginfo->entry, match->end });
	array_add(struct scope, debuginfo->scopes, .die = match->subprogram,
		  .entry = debuginfo->entry, .call.scope = MAP_NONE);
	rows_read(debuginfo);
}

/* Without DWARF, nothing but its name ties a kernel function's cold part to it. */
static void ranges_add_cold_part(struct function_info *debuginfo)
{
	g_autofree char *name = g_strconcat(debuginfo->symbol, ".cold", NULL);
	const struct symbol *cold = object_symbol_named(debuginfo->object, name);
	const struct section *section =
		cold ? object_section_at(debuginfo->object, cold->address) : NULL;

	/* Of several static functions with one name, it cannot be told whose it is. */
	if (debuginfo->object->kind == OBJECT_USER || !section || !section->bytes || !cold->size ||
	    index_symbols_named(debuginfo->object->index, debuginfo->symbol, false).count != 1)
		return;
	array_add(struct range, debuginfo->ranges, cold->address, cold->address + cold->size);
	g_array_sort(debuginfo->ranges, address_compare);
}

struct function_info *function_info_read(const struct match *match, struct source_files *sources)
{
	g_autoptr(FunctionInfo) debuginfo = g_new(struct function_info, 1);

	*debuginfo = (struct function_info){ .object = match->object,
					     .sources = sources,
					     .files = g_hash_table_new(NULL, NULL),
					     .ranges = array_new(struct range),
					     .scopes = array_new(struct scope),
					     .scope_ranges = array_new(struct scope_range),
					     .rows = array_new(struct row),
					     .calls = array_new(struct call_site) };
	if (match->end) {
		function_info_describe_label(debuginfo, match);
	} else if (match->symbol) {
		debuginfo->symbol = match->symbol->name;
		debuginfo->entry = match->symbol->address;
		/*
		 * Assembly may give no size. The longest instruction is room enough for its entry.
		 */
		array_add(struct range, debuginfo->ranges, debuginfo->entry,
			  debuginfo->entry + (match->symbol->size ?: 16));
		ranges_add_cold_part(debuginfo);
		array_add(struct scope, debuginfo->scopes, .entry = debuginfo->entry,
			  .call.scope = MAP_NONE);
	} else {
		function_info_describe(debuginfo, match->subprogram);
	}
	/* The assembler does not say where a function is declared. */
	if (debuginfo->rows->len && dwarf_srclang(&debuginfo->unit) == DW_LANG_Mips_Assembler)
		function_info_scope(debuginfo, 0)->declared =
			function_info_row(debuginfo, 0)->place;
	array_each (struct range, range, debuginfo->ranges)
		if (debuginfo->entry >= range->start && debuginfo->entry < range->end)
			return g_steal_pointer(&debuginfo);
	return NULL;
}

void function_info_free(struct function_info *debuginfo)
{
	if (!debuginfo)
		return;
	g_hash_table_unref(debuginfo->files);
	g_array_unref(debuginfo->ranges);
	g_array_unref(debuginfo->scopes);
	g_array_unref(debuginfo->scope_ranges);
	g_array_unref(debuginfo->rows);
	g_array_unref(debuginfo->calls);
	g_free(debuginfo);
}

const char *function_info_scope_name(const struct function_info *debuginfo, uint32_t scope)
{
	if (!debuginfo->described || debuginfo->is_label)
		return debuginfo->symbol;
	return finder_function_name(debuginfo->object, &function_info_scope(debuginfo, scope)->die)
		       ?: "?";
}

uint32_t function_info_find_scope(const struct function_info *debuginfo, const Dwarf_Die *die)
{
	for (uint32_t i = 0; i < debuginfo->scopes->len; i++)
		if (function_info_scope(debuginfo, i)->die.addr == die->addr)
			return i;
	return MAP_NONE;
}

struct place function_info_place_at(const struct function_info *debuginfo, uint64_t address)
{
	uint32_t after = address_search(debuginfo->rows, address + 1);

	return after ? function_info_row(debuginfo, after - 1)->place : (struct place){ 0 };
}

bool function_info_project(const struct function_info *debuginfo, struct place *place,
			   uint32_t scope)
{
	while (place->scope > scope && place->scope != MAP_NONE)
		*place = function_info_scope(debuginfo, place->scope)->call;
	return place->scope == scope;
}

Dwarf_Die *function_info_callee(const struct function_info *debuginfo, uint64_t return_address)
{
	uint32_t index = address_search(debuginfo->calls, return_address);

	if (index == debuginfo->calls->len)
		return NULL;

	struct call_site *call = &g_array_index(debuginfo->calls, struct call_site, index);

	return call->return_address == return_address ? &call->callee : NULL;
}

bool function_info_scope_is_split_tail(const struct function_info *debuginfo, uint32_t index)
{
	return index == 0 && strstr(debuginfo->symbol, ".part.");
}
