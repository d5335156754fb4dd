#include "preprocess/values/variable.h"

#include <string.h>

#include "preprocess/values/die.h"

#define MAX_NESTING 256
#define MAX_BASES 12

static bool die_is_located(Dwarf_Die *die)
{
	return dwarf_hasattr_integrate(die, DW_AT_location) ||
	       dwarf_hasattr_integrate(die, DW_AT_const_value);
}

struct collector {
	const struct function_info *debuginfo;
	uint32_t scope;
	GArray *variables;
	GHashTable *origins;
	bool abstract;
};

/* The line in this function of the instruction that a row describes, or 0. */
static uint32_t instruction_line(const struct collector *collector, const struct row *row)
{
	struct place place = row->place;

	if (row->begins || !function_info_project(collector->debuginfo, &place, collector->scope))
		return 0;
	return place.file == function_info_scope(collector->debuginfo, collector->scope)
				       ->declared.file
		       ? place.line
		       : 0;
}

static void block_measure(const struct collector *collector, struct variable *variable)
{
	GArray *rows = collector->debuginfo->rows;
	Dwarf_Addr base, start, end;

	variable->last_line = variable->line;
	variable->next_line = UINT32_MAX;
	for (ptrdiff_t next = 0;
	     variable->block.addr &&
	     (next = dwarf_ranges(&variable->block, next, &base, &start, &end)) > 0;)
		for (uint32_t i = address_search(rows, start), stop = address_search(rows, end);
		     i < stop; i++)
			variable->last_line =
				MAX(variable->last_line,
				    instruction_line(collector,
						     function_info_row(collector->debuginfo, i)));
	array_each (struct row, row, rows) {
		uint32_t line = instruction_line(collector, row);

		if (line > variable->last_line)
			variable->next_line = MIN(variable->next_line, line);
	}
}

static void variable_add(struct collector *collector, Dwarf_Die *die, Dwarf_Die *block,
			 uint32_t depth)
{
	struct variable variable = { .name = dwarf_diename(die),
				     .die = *die,
				     .is_parameter = dwarf_tag(die) == DW_TAG_formal_parameter };
	int line = 0;

	if (!variable.name || dwarf_hasattr(die, DW_AT_declaration) ||
	    !g_hash_table_add(collector->origins, die_origin(*die).addr))
		return;
	dwarf_decl_line(die, &line);
	variable.line = MAX(line, 0);
	/* A static is located in the abstract copy alone, whose blocks have no ranges. */
	variable.depth = collector->abstract && dwarf_hasattr(die, DW_AT_location) ? 0 : depth;
	if (variable.depth && !collector->abstract)
		variable.block = *block;
	if (variable.depth && collector->debuginfo->has_markers)
		block_measure(collector, &variable);
	g_array_append_val(collector->variables, variable);
}

/* GCC wraps an inlined function's own variables in a block that the source does not have. */
static bool block_is_function(Dwarf_Die *block, Dwarf_Die *function)
{
	Dwarf_Die origin = die_origin(*function), die;

	if (origin.addr == function->addr || dwarf_child(block, &die) != 0)
		return false;
	die = die_origin(die);
	for (Dwarf_Die own = die_child(&origin); own.addr; own = die_next(own))
		if (own.addr == die.addr && dwarf_tag(&own) == DW_TAG_variable)
			return true;
	return false;
}

static void variables_collect(struct collector *collector, Dwarf_Die *parent, uint32_t depth,
			      int nesting)
{
	Dwarf_Die *function = &function_info_scope(collector->debuginfo, collector->scope)->die;

	for (Dwarf_Die die = die_child(parent); die.addr; die = die_next(die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
			variable_add(collector, &die, parent, depth);
		else if (tag == DW_TAG_lexical_block && nesting < MAX_NESTING)
			variables_collect(collector, &die,
					  depth + (depth || !block_is_function(&die, function)),
					  nesting + 1);
	}
}

/* A copy may list them in any order, and the abstract one has that of the source. */
static int variable_compare(const void *left, const void *right)
{
	const struct variable *a = left, *b = right;

	if (a->is_parameter != b->is_parameter)
		return a->is_parameter ? -1 : 1;
	return (a->is_parameter ? 0 : COMPARE(a->line, b->line))
		       ?: COMPARE((uintptr_t)die_origin(a->die).addr,
				  (uintptr_t)die_origin(b->die).addr);
}

GArray *variables_of_scope(const struct function_info *debuginfo, uint32_t scope)
{
	g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
	struct collector collector = { debuginfo, scope, array_new(struct variable), origins,
				       false };
	Dwarf_Die function = function_info_scope(debuginfo, scope)->die;

	if (!debuginfo->described)
		return collector.variables;
	variables_collect(&collector, &function, 0, 0);
	collector.abstract = true;
	function = die_origin(function);
	variables_collect(&collector, &function, 0, 0);
	g_array_sort(collector.variables, variable_compare);
	return collector.variables;
}

bool variable_is_machinery(const struct variable *variable)
{
	Dwarf_Die die = variable->die;

	if (g_str_equal(variable->name, "this"))
		return false;
	return dwarf_hasattr_integrate(&die, DW_AT_artificial) ||
	       (!variable->is_parameter && variable->depth && *variable->name == '_');
}

bool variable_is_static(const struct variable *variable)
{
	Dwarf_Die die = variable->die;
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t count;

	return dwarf_getlocation(dwarf_attr_integrate(&die, DW_AT_location, &location), &ops,
				 &count) == 0 &&
	       count == 1 &&
	       (ops->atom == DW_OP_addr || ops->atom == DW_OP_addrx ||
		ops->atom == DW_OP_GNU_addr_index);
}

static bool is_name_character(char character)
{
	return g_ascii_isalnum(character) || character == '_';
}

static bool text_sets(const char *text, const char *name)
{
	for (const char *at = text; (at = strstr(at, name)); at++) {
		const char *after = at + strlen(name);

		if (at > text && (is_name_character(at[-1]) || strchr(".>", at[-1])))
			continue;
		after += strspn(after, " \t");
		if (*after == '=' && after[1] != '=')
			return true;
	}
	return false;
}

bool variable_is_set_later(const struct variable *variable, const struct function_info *debuginfo,
			   const struct place *place)
{
	const GPtrArray *lines = place->file ? place->file->lines : NULL;
	uint32_t last = 0;

	if (!lines)
		return false;
	array_each (struct row, row, debuginfo->rows)
		if (row->place.scope == place->scope && row->place.file == place->file)
			last = MAX(last, row->place.line);
	for (uint32_t line = MAX(place->line, 1); line <= MIN(last, lines->len); line++)
		if (text_sets(lines->pdata[line - 1], variable->name))
			return true;
	return false;
}

static enum visibility variable_visibility(const struct variable *variable,
					   const struct viewpoint *viewpoint)
{
	const struct place *place = &viewpoint->place;
	bool has_line =
		place->file &&
		place->file ==
			function_info_scope(viewpoint->debuginfo, place->scope)->declared.file;
	Dwarf_Die block = variable->block;

	if (variable->is_parameter)
		return VISIBLE;
	if (has_line && place->line < variable->line)
		return INVISIBLE;
	if (!variable->depth)
		return VISIBLE;
	/* A block's ranges cover its instructions, and a marker may lie outside them. */
	if (!has_line || !viewpoint->debuginfo->has_markers)
		return block.addr && dwarf_haspc(&block, viewpoint->address) > 0 ? VISIBLE
										 : INVISIBLE;
	/* One that lives for a single line is a macro's own. */
	if (place->line >= variable->next_line ||
	    (variable->last_line == variable->line && place->line == variable->line))
		return INVISIBLE;
	return place->line <= variable->last_line ? VISIBLE : UNCERTAIN;
}

const struct variable *variables_find(GArray *variables, const char *name,
				      const struct viewpoint *viewpoint,
				      enum visibility *visibility)
{
	const struct variable *best = NULL;
	unsigned int rivals = 0;

	*visibility = INVISIBLE;
	array_each (struct variable, variable, variables) {
		if (!g_str_equal(variable->name, name))
			continue;

		enum visibility own = variable_visibility(variable, viewpoint);

		rivals += own != INVISIBLE;
		/* They are in order of line, so of two that are visible the later wins. */
		if (!best || own != INVISIBLE) {
			best = variable;
			*visibility = own;
		}
	}
	if (*visibility == UNCERTAIN && rivals == 1 && best->last_line > best->line)
		*visibility = VISIBLE;
	return best;
}

static bool tag_is_namespace(int tag)
{
	return tag == DW_TAG_namespace || tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
}

/* `path` is the parts of a qualified name. Prefers the entry that says where the variable is. */
static void global_search(Dwarf_Die *parent, char **path, Dwarf_Die *found, int nesting)
{
	Dwarf_Die declared;

	for (Dwarf_Die die = die_child(parent); die.addr; die = die_next(die)) {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_variable && die_follow(&die, DW_AT_specification, &declared)) {
			if (declared.addr == found->addr)
				*found = die;
		} else if (tag == DW_TAG_variable ||
			   (tag == DW_TAG_member && dwarf_hasattr(&die, DW_AT_declaration))) {
			if (!path[1] && !g_strcmp0(dwarf_diename(&die), *path) &&
			    (!found->addr || !die_is_located(found)))
				*found = die;
		} else if (nesting < MAX_NESTING && tag_is_namespace(tag)) {
			if (tag == DW_TAG_namespace && !dwarf_diename(&die))
				global_search(&die, path, found, nesting + 1);
			else if (path[1] && !g_strcmp0(dwarf_diename(&die), *path))
				global_search(&die, path + 1, found, nesting + 1);
		} else if (nesting < MAX_BASES && tag == DW_TAG_inheritance && !found->addr &&
			   die_follow(&die, DW_AT_type, &declared)) {
			global_search(&declared, path, found, nesting + 1);
		}
	}
}

/* Tries the name in each namespace and class around the function, from the inside out. */
static Dwarf_Die global_in_unit(const char *name, const struct viewpoint *viewpoint)
{
	g_autofree char *around =
		g_strdup(*name == ':' ? ""
				      : function_info_scope_name(viewpoint->debuginfo,
								 viewpoint->place.scope));
	Dwarf_Die unit = viewpoint->debuginfo->unit, found = { 0 };
	char *last;

	do {
		last = g_strrstr(around, "::");
		*(last ?: around) = '\0';

		g_autofree char *full = g_strconcat(around, last ? "::" : "", name, NULL);
		g_auto(GStrv) path = g_strsplit(full + strspn(full, ":"), "::", -1);

		global_search(&unit, path, &found, 0);
		/* The definition of a static member may come before its class. */
		if (found.addr && !die_is_located(&found))
			global_search(&unit, path, &found, 0);
	} while (last && !found.addr);
	return found;
}

static Dwarf_Die global_anywhere(struct object *object, const char *name, enum reach reach)
{
	g_auto(GStrv) path = g_strsplit(name + strspn(name, ":"), "::", -1);
	Dwarf_Die top, declared = { 0 }, own = { 0 };
	unsigned int statics = 0;

	/* This reads all the DWARF, which a mistyped name need not wait for. */
	if (!path[1] && !object_symbol_named(object, *path))
		return declared;
	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(object->dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;) {
		Dwarf_Die found = { 0 };

		object_full_unit(object, unit, &top);
		global_search(&top, path, &found, 0);
		if (!found.addr)
			continue;
		if (!dwarf_hasattr_integrate(&found, DW_AT_external)) {
			statics += die_is_located(&found);
			own = die_is_located(&found) ? found : own;
		} else if (die_is_located(&found)) {
			return found;
		} else {
			declared = found;
		}
	}
	return !declared.addr && statics == 1 && reach == REACH_ALL ? own : declared;
}

static const struct variable *global_remember(GHashTable *cache, char *key, Dwarf_Die die)
{
	struct variable variable = { .name = die.addr ? dwarf_diename(&die) : NULL,
				     .die = die,
				     .is_global = true };
	struct variable *copy = variable.name ? g_memdup2(&variable, sizeof(variable)) : NULL;

	g_hash_table_insert(cache, key, copy);
	return copy;
}

const struct variable *variables_find_global(const char *name, const struct viewpoint *viewpoint,
					     enum reach reach, GHashTable *cache)
{
	const struct function_info *debuginfo = viewpoint->debuginfo;
	const char *function = function_info_scope_name(debuginfo, viewpoint->place.scope);
	g_autofree char *near = g_strdup_printf("%p %s %s", debuginfo->unit.addr,
						strchr(function, ':') ? function : "", name);
	g_autofree char *far = g_strdup_printf("%d %s", reach, name);
	const struct variable *found;

	if (!debuginfo->described)
		return NULL;
	if (!g_hash_table_lookup_extended(cache, near, NULL, (void **)&found))
		found = global_remember(cache, g_strdup(near), global_in_unit(name, viewpoint));
	if (!found && reach != REACH_UNIT &&
	    !g_hash_table_lookup_extended(cache, far, NULL, (void **)&found))
		found = global_remember(cache, g_strdup(far),
					global_anywhere(debuginfo->object, name, reach));
	return found;
}

void variables_list_globals(const struct function_info *debuginfo, GPtrArray *names)
{
	Dwarf_Die unit = debuginfo->unit;

	/* Headers leave constants by the hundred, which would crowd out the rest. */
	for (Dwarf_Die die = die_child(&unit); die.addr; die = die_next(die))
		if (dwarf_tag(&die) == DW_TAG_variable && dwarf_diename(&die) &&
		    !g_str_has_prefix(dwarf_diename(&die), "__") &&
		    (dwarf_hasattr(&die, DW_AT_location) || dwarf_hasattr(&die, DW_AT_external)))
			g_ptr_array_add(names, (char *)dwarf_diename(&die));
}
