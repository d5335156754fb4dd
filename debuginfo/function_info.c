#include "debuginfo/function_info.h"

#include <dwarf.h>
#include <string.h>

#include "debuginfo/file_table.h"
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

struct source_file *body_file(struct body *body, struct file_table *table,
			      const struct file_entry *entry)
{
	struct source_file *file = entry ? g_hash_table_lookup(body->files, entry) : NULL;

	if (file || !entry)
		return file;

	g_autofree char *name = file_entry_name(entry);

	file = sources_file(body->sources, body->object, &table->unit, name);
	g_hash_table_insert(body->files, (void *)entry, file);
	return file;
}

static struct source_file *file_read(struct body *body, Dwarf_Die *die, unsigned int attribute)
{
	struct file_table *table = NULL;
	const struct file_entry *entry = file_table_entry_of(body->object, die, attribute, &table);

	return body_file(body, table, entry);
}

static struct place place_read(struct body *body, Dwarf_Die *die, bool of_call, uint32_t scope)
{
	Dwarf_Attribute *(*find)(Dwarf_Die *, unsigned int, Dwarf_Attribute *) =
		of_call ? dwarf_attr : dwarf_attr_integrate;
	Dwarf_Attribute line, column;

	return (struct place){
		file_read(body, die, of_call ? DW_AT_call_file : DW_AT_decl_file),
		attribute_number(find(die, of_call ? DW_AT_call_line : DW_AT_decl_line, &line)),
		attribute_number(
			find(die, of_call ? DW_AT_call_column : DW_AT_decl_column, &column)),
		scope,
	};
}

static bool scope_is_wrapper(const struct body *body, const struct scope *child)
{
	const struct scope *parent = body_scope(body, child->call.scope);

	return parent->declared.file == child->declared.file &&
	       parent->declared.line == child->declared.line &&
	       child->call.line == child->declared.line &&
	       !g_str_equal(body_scope_name(body, child->call.scope),
			    body_scope_name(body, child->declared.scope));
}

/*
 * A tail that was split off and inlined back is a call, on the declaration's line, of the same
 * function.
 */
static bool scope_is_tail_of(const struct body *body, Dwarf_Die *die, struct place call,
			     uint32_t parent)
{
	const struct place *declared = &body_scope(body, parent)->declared;

	return call.file == declared->file && call.line == declared->line &&
	       call.column == declared->column &&
	       g_strcmp0(finder_function_name(body->object, die), body_scope_name(body, parent)) ==
		       0;
}

static const void *origin_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;

	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin)
		       ? origin.addr
		       : NULL;
}

static uint32_t scope_add(struct body *body, Dwarf_Die *die, uint32_t parent)
{
	uint32_t index = body->scopes->len;
	struct scope scope = { .die = *die,
			       .origin = origin_of(die),
			       .declared = place_read(body, die, false, index),
			       .call = { .scope = MAP_NONE } };
	Dwarf_Attribute view;
	Dwarf_Addr base, start, end;

	if (parent != MAP_NONE) {
		scope.call = place_read(body, die, true, parent);
		if (scope_is_tail_of(body, die, scope.call, parent)) {
			body_scope(body, parent)->rejoined = true;
			return parent;
		}
	}
	if (dwarf_entrypc(die, &scope.entry) != 0)
		scope.entry = 0;
	scope.entry_view = attribute_number(dwarf_attr(die, DW_AT_GNU_entry_view, &view));
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		array_add(struct scope_range, body->scope_ranges, { start, end }, index);
		if (!scope.entry)
			scope.entry = start;
	}
	if (parent != MAP_NONE) {
		scope.depth = body_scope(body, parent)->depth + 1;
		array_add(struct scope_range, body->scope_ranges, { scope.entry, scope.entry },
			  index);
	}
	g_array_append_val(body->scopes, scope);
	for (uint32_t outer = parent; outer != MAP_NONE;
	     outer = body_scope(body, outer)->call.scope)
		body_scope(body, outer)->descendants++;
	if (parent != MAP_NONE && scope_is_wrapper(body, &scope))
		body_scope(body, parent)->wraps = body_scope(body, index)->wrapped = true;
	return index;
}

static void call_add(struct body *body, Dwarf_Die *die, unsigned int address, unsigned int callee)
{
	struct call_site call;
	Dwarf_Attribute attribute;

	if (dwarf_formaddr(dwarf_attr(die, address, &attribute), &call.return_address) == 0 &&
	    dwarf_formref_die(dwarf_attr(die, callee, &attribute), &call.callee))
		g_array_append_val(body->calls, call);
}

static void children_read(struct body *body, Dwarf_Die *parent, uint32_t scope, int nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return;
	do {
		switch (dwarf_tag(&die)) {
		case DW_TAG_inlined_subroutine:
			children_read(body, &die, scope_add(body, &die, scope), nesting + 1);
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
			children_read(body, &die, scope, nesting + 1);
			break;
		case DW_TAG_call_site:
			call_add(body, &die, DW_AT_call_return_pc, DW_AT_call_origin);
			break;
		case DW_TAG_GNU_call_site:
			call_add(body, &die, DW_AT_low_pc, DW_AT_abstract_origin);
			break;
		default:
			break;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
}

/*
 * Takes what lies in code and overlaps nothing: a linker that drops a part leaves its range behind.
 */
static void ranges_take(struct body *body)
{
	g_array_sort(body->scope_ranges, address_compare);
	array_each (struct scope_range, own, body->scope_ranges) {
		const struct section *section = object_section_at(body->object, own->range.start);
		const struct range *last =
			body->ranges->len
				? &g_array_index(body->ranges, struct range, body->ranges->len - 1)
				: NULL;

		if (section && section->executable && own->range.start < own->range.end &&
		    own->range.end - section->address <= section->size &&
		    (!last || last->end <= own->range.start))
			g_array_append_val(body->ranges, own->range);
	}
}

static void body_describe(struct body *body, Dwarf_Die routine)
{
	body->described = true;
	dwarf_diecu(&routine, &body->unit, NULL, NULL);
	scope_add(body, &routine, MAP_NONE);
	ranges_take(body);
	body->entry = body_scope(body, 0)->entry;
	children_read(body, &routine, 0, 0);
	g_array_sort(body->calls, address_compare);

	const struct symbol *symbol = object_symbol_at(body->object, body->entry);

	body->symbol = symbol && body->entry - symbol->address < INDEX_MAX_HEAD
			       ? symbol->name
			       : body_scope_name(body, 0);
	rows_read(body);
}

struct body *body_read(const struct match *match, struct sources *sources)
{
	g_autoptr(Body) body = g_new(struct body, 1);

	*body = (struct body){ .object = match->object,
			       .sources = sources,
			       .files = g_hash_table_new(NULL, NULL),
			       .ranges = array_new(struct range),
			       .scopes = array_new(struct scope),
			       .scope_ranges = array_new(struct scope_range),
			       .rows = array_new(struct row),
			       .calls = array_new(struct call_site) };
	if (match->symbol) {
		body->symbol = match->symbol->name;
		body->entry = match->symbol->address;
		/*
		 * Assembly may give no size. The longest instruction is room enough for its entry.
		 */
		array_add(struct range, body->ranges, body->entry,
			  body->entry + (match->symbol->size ?: 16));
		array_add(struct scope, body->scopes, .entry = body->entry, .call.scope = MAP_NONE);
	} else {
		body_describe(body, match->routine);
	}
	array_each (struct range, range, body->ranges)
		if (body->entry >= range->start && body->entry < range->end)
			return g_steal_pointer(&body);
	return NULL;
}

void body_free(struct body *body)
{
	if (!body)
		return;
	g_hash_table_unref(body->files);
	g_array_unref(body->ranges);
	g_array_unref(body->scopes);
	g_array_unref(body->scope_ranges);
	g_array_unref(body->rows);
	g_array_unref(body->calls);
	g_free(body);
}

const char *body_scope_name(const struct body *body, uint32_t scope)
{
	if (!body->described)
		return body->symbol;
	return finder_function_name(body->object, &body_scope(body, scope)->die) ?: "?";
}

uint32_t body_find_scope(const struct body *body, const Dwarf_Die *die)
{
	for (uint32_t i = 0; i < body->scopes->len; i++)
		if (body_scope(body, i)->die.addr == die->addr)
			return i;
	return MAP_NONE;
}

struct place body_place_at(const struct body *body, uint64_t address)
{
	uint32_t after = address_search(body->rows, address + 1);

	return after ? body_row(body, after - 1)->place : (struct place){ 0 };
}

bool body_project(const struct body *body, struct place *place, uint32_t scope)
{
	while (place->scope > scope && place->scope != MAP_NONE)
		*place = body_scope(body, place->scope)->call;
	return place->scope == scope;
}

Dwarf_Die *body_callee(const struct body *body, uint64_t return_address)
{
	uint32_t index = address_search(body->calls, return_address);

	if (index == body->calls->len)
		return NULL;

	struct call_site *call = &g_array_index(body->calls, struct call_site, index);

	return call->return_address == return_address ? &call->callee : NULL;
}

bool body_scope_is_split_tail(const struct body *body, uint32_t index)
{
	return index == 0 && strstr(body->symbol, ".part.");
}
