#include "debuginfo/lookup.h"

#include <string.h>

#include "debuginfo/file_table.h"
#include "debuginfo/ifunc.h"
#include "debuginfo/index.h"
#include "debuginfo/names_go.h"
#include "debuginfo/names_rust.h"
#include "debuginfo/object_private.h"

struct lookup {
	struct object *object;
	struct index *index;
	const struct spec *spec;
	GArray *matches;
	GHashTable *seen; /* addresses of entries and of symbols' code */
};

static bool lookup_wants_file(const struct lookup *lookup, uint32_t file)
{
	return !lookup->spec->file ||
	       spec_path_matches(lookup->spec->file, index_file(lookup->index, file));
}

static void lookup_add_copy(struct lookup *lookup, uint32_t subprogram, uint32_t distance)
{
	struct match match = { .object = lookup->object };
	uint32_t label = index_subprogram(lookup->index, subprogram)->label;

	if (label && label <= index_count(lookup->index, INDEX_SYMBOLS)) {
		match.symbol = object_symbol(lookup->object, label - 1);
		match.end = index_range_end(lookup->index, match.symbol->address);
	}
	if (object_subprogram_die(lookup->object, subprogram, 0, &match.subprogram) &&
	    object_subprogram_die(lookup->object, subprogram, distance, &match.scope) &&
	    g_hash_table_add(lookup->seen, label ? (void *)match.symbol : match.scope.addr))
		g_array_append_val(lookup->matches, match);
}

static void lookup_add_function(struct lookup *lookup, const struct index_function *function)
{
	if (!lookup_wants_file(lookup, function->file) ||
	    !g_hash_table_add(lookup->seen, (void *)function))
		return;
	span_each (row, function->copies) {
		const struct index_copy *copy = index_copy(lookup->index, row);

		lookup_add_copy(lookup, copy->subprogram, copy->distance);
	}
}

static void lookup_add_bare_symbol(struct lookup *lookup, const struct symbol *symbol)
{
	/* Aliases have one address, and so one best name. */
	const struct symbol *best = object_symbol_at(lookup->object, symbol->address);

	if (!best || best->address != symbol->address)
		best = symbol;
	if (!lookup->spec->file && g_hash_table_add(lookup->seen, (void *)best))
		array_add(struct match, lookup->matches, .object = lookup->object,
			  .symbol = symbol->size ? symbol : best);
}

/* An alias stands for its function in all its copies. A clone's name stands for that clone. */
static void lookup_add_symbol(struct lookup *lookup, const struct symbol *symbol)
{
	uint32_t subprogram = index_subprogram_at(lookup->index, symbol->address);

	if (subprogram == MAP_NONE) {
		lookup_add_bare_symbol(lookup, symbol);
		return;
	}

	const struct index_function *function =
		index_subprogram_function(lookup->index, subprogram);

	if (!function->copies.count)
		return;
	if (!strchr(symbol->name, '.'))
		lookup_add_function(lookup, function);
	else if (lookup_wants_file(lookup, function->file))
		lookup_add_copy(lookup, subprogram, 0);
}

static void lookup_add_symbol_row(struct lookup *lookup, uint32_t row)
{
	uint32_t flags = index_symbol(lookup->index, row)->flags;
	const struct symbol *symbol = object_symbol(lookup->object, row);

	if (!(flags & SYMBOL_FUNCTION))
		return;
	if (!(flags & SYMBOL_INDIRECT)) {
		lookup_add_symbol(lookup, symbol);
		return;
	}

	g_autoptr(GPtrArray) choices = indirect_choices(lookup->object, symbol);

	for (guint i = 0; i < choices->len; i++)
		lookup_add_symbol(lookup, choices->pdata[i]);
}

/* Tries the symbols that start with `prefix`. DWARF has said all about those that it `covers`. */
static void lookup_symbols_from(struct lookup *lookup, const char *prefix, bool covered_too)
{
	struct map_span span = index_symbols_named(lookup->index, prefix, true);

	span_each (place, span) {
		uint32_t row = index_symbol_by_name(lookup->index, place);
		const struct index_symbol *symbol = index_symbol(lookup->index, row);

		if (symbol->flags & SYMBOL_FUNCTION &&
		    (covered_too ||
		     index_subprogram_at(lookup->index, symbol->address) == MAP_NONE) &&
		    name_matches_symbol(lookup->object, lookup->spec->place,
					index_string(lookup->index, symbol->name)))
			lookup_add_symbol_row(lookup, row);
	}
}

static void lookup_symbols(struct lookup *lookup)
{
	const char *pattern = lookup->spec->place;
	struct map_span exact = index_symbols_named(lookup->index, pattern, false);
	g_autofree char *start = g_strndup(pattern, strcspn(pattern, "*?[\\"));
	g_autofree char *clones = g_strconcat(pattern, ".", NULL);

	span_each (place, exact)
		lookup_add_symbol_row(lookup, index_symbol_by_name(lookup->index, place));
	if (spec_is_glob(pattern))
		lookup_symbols_from(lookup, start, true);
	else
		lookup_symbols_from(lookup, clones, false);
	if (lookup->matches->len && !spec_is_glob(pattern))
		return;
	/* These symbols do not start with the name that the source has. */
	lookup_symbols_from(lookup, "_Z", false);
	lookup_symbols_from(lookup, "_R", false);
	if (go_object(lookup->object))
		lookup_symbols_from(lookup, "", false);
}

/* Some compilers name an IFUNC's chooser after the function, though it is never what is meant. */
static bool function_is_chooser(struct lookup *lookup, uint32_t row)
{
	const struct index_function *function = index_function(lookup->index, row);
	struct map_span span = index_symbols_named(
		lookup->index, index_string(lookup->index, function->name), false);

	span_each (place, span) {
		const struct index_symbol *symbol =
			index_symbol(lookup->index, index_symbol_by_name(lookup->index, place));
		uint32_t subprogram = index_subprogram_at(lookup->index, symbol->address);

		if (symbol->flags & SYMBOL_INDIRECT && subprogram != MAP_NONE &&
		    index_subprogram(lookup->index, subprogram)->function == row)
			return true;
	}
	return false;
}

bool lookup_function_matches(struct index *index, const struct index_function *function,
			     const char *pattern)
{
	return name_matches(pattern, index_string(index, function->name),
			    index_string(index, function->linkage));
}

struct map_span lookup_candidates(struct object *object, const char *pattern)
{
	struct index *index = object->index;

	if (spec_is_glob(pattern))
		return (struct map_span){ 0, index_count(index, INDEX_FUNCTIONS) };

	g_autofree char *name =
		name_is_mangled(pattern) ? name_of_symbol(object, pattern) : g_strdup(pattern);
	g_autofree char *key = name_key(name);

	return index_functions_keyed(index, key);
}

static void lookup_function(struct lookup *lookup)
{
	struct map_span span = lookup_candidates(lookup->object, lookup->spec->place);
	bool has_rust = false;

	span_each (row, span) {
		const struct index_function *function = index_function(lookup->index, row);

		if (!lookup_function_matches(lookup->index, function, lookup->spec->place) ||
		    function_is_chooser(lookup, row))
			continue;
		lookup_add_function(lookup, function);
		has_rust |= rust_is_mangled(index_string(lookup->index, function->linkage));
	}
	/* The symbol `main` of a Rust program is a stub that rustc makes, and is in no source. */
	if (!has_rust || !g_str_equal(lookup->spec->place, "main"))
		lookup_symbols(lookup);
}

/* The functions that the path's files define. */
static GPtrArray *functions_in_path(struct index *index, const struct spec *spec)
{
	uint32_t files = index_count(index, INDEX_FILES);
	g_autofree bool *wanted = g_new0(bool, files + 1);
	GPtrArray *functions = g_ptr_array_new();
	bool any = false;

	for (uint32_t file = 0; file < files; file++)
		any |= wanted[file] = spec_names_file(spec, index_file(index, file));
	for (uint32_t row = 0; any && row < index_count(index, INDEX_FUNCTIONS); row++) {
		const struct index_function *function = index_function(index, row);

		if (function->file < files && wanted[function->file])
			g_ptr_array_add(functions, (void *)function);
	}
	return functions;
}

/*
 * Where a function ends is not known. But in a kernel none is inside another, so it has ended where
 * the next begins: one line of a header then does not cost every copy of all that is above it.
 */
static bool function_may_hold_lines(const struct lookup *lookup,
				    const struct index_function *function,
				    const uint32_t *last_before)
{
	/* Its type may be on the line above its name. */
	return function->line <= lookup->spec->last_line + 1 &&
	       (lookup->object->kind == OBJECT_USER || !function->line ||
		function->line >= last_before[function->file]);
}

static bool unit_lists_path(struct object *object, Dwarf_Off offset, const struct spec *spec)
{
	Dwarf_Die unit;

	if (!dwarf_offdie(object->dwarf, offset, &unit))
		return false;

	struct file_table *table = file_table_of(object, &unit);

	array_each (struct file_entry, entry, table->entries) {
		g_autofree char *name = file_entry_name(entry);
		g_autofree char *path = file_table_full_path(table, name);

		if (*entry->name && spec_names_file(spec, path))
			return true;
	}
	return false;
}

/* A grammar, or a file that is included in a body, has its lines in another file's functions. */
static void lookup_units_listing_path(struct lookup *lookup)
{
	uint64_t unit = 0;
	bool listed = false;

	for (uint32_t row = 0; row < index_count(lookup->index, INDEX_SUBPROGRAMS); row++) {
		if (unit != index_subprogram(lookup->index, row)->unit) {
			unit = index_subprogram(lookup->index, row)->unit;
			listed = unit_lists_path(lookup->object, unit, lookup->spec);
		}
		if (listed)
			lookup_add_copy(lookup, row, 0);
	}
}

static void lookup_path(struct lookup *lookup)
{
	const struct spec *spec = lookup->spec;
	g_autoptr(GPtrArray) functions = functions_in_path(lookup->index, spec);
	g_autofree uint32_t *last_before =
		g_new0(uint32_t, index_count(lookup->index, INDEX_FILES) + 1);
	bool grammar = g_str_has_suffix(spec->place, ".y") || g_str_has_suffix(spec->place, ".l");

	for (guint i = 0; i < functions->len; i++) {
		const struct index_function *function = functions->pdata[i];

		if (function->line <= spec->first_line)
			last_before[function->file] =
				MAX(last_before[function->file], function->line);
	}
	for (guint i = 0; i < functions->len; i++)
		if (!spec->has_lines ||
		    function_may_hold_lines(lookup, functions->pdata[i], last_before))
			lookup_add_function(lookup, functions->pdata[i]);

	/* The file is there, so let it be the planner who says that those lines have no code. */
	if (functions->len && !lookup->matches->len)
		lookup_add_function(lookup, functions->pdata[0]);
	if (lookup->object->kind == OBJECT_USER && (grammar || !functions->len))
		lookup_units_listing_path(lookup);
}

static void lookup_address(struct lookup *lookup)
{
	uint32_t subprogram = index_subprogram_at(lookup->index, lookup->spec->address);
	const struct symbol *symbol =
		object_function_at(lookup->object, lookup->spec->address, NULL);

	if (subprogram != MAP_NONE)
		lookup_add_copy(lookup, subprogram, 0);
	else if (symbol && !lookup->object->private->kallsyms)
		lookup_add_bare_symbol(lookup, symbol);
}

bool lookup_matches(struct object *object, const struct spec *spec, GArray *matches)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) found = array_new(struct match);
	struct lookup lookup = { object, object->index, spec, found, seen };

	if (spec->kind == SPEC_FUNCTION)
		lookup_function(&lookup);
	else if (spec->kind == SPEC_PATH)
		lookup_path(&lookup);
	else
		lookup_address(&lookup);
	g_array_append_vals(matches, found->data, found->len);
	return found->len;
}

static bool lookup_finds_path_within(struct index *index, struct spec *spec, const char *directory)
{
	g_free(spec->within);
	spec->within = g_strdup(directory);

	g_autoptr(GPtrArray) functions = functions_in_path(index, spec);

	return functions->len;
}

void lookup_confine_directory(struct object *object, struct spec *spec, const char *project)
{
	struct index *index = object->index;
	const char *own_top = index_string(index, index_header(index)->root);

	if (spec->kind != SPEC_PATH || *spec->place == '/' ||
	    (!g_str_has_suffix(spec->place, "/") &&
	     (spec_is_glob(spec->place) || spec_has_source_suffix(spec->place))))
		return;
	if (!lookup_finds_path_within(index, spec, project) &&
	    !lookup_finds_path_within(index, spec, own_top))
		g_clear_pointer(&spec->within, g_free);
}

static bool lookup_finds_as(struct object *object, const struct spec *spec, enum spec_kind kind)
{
	g_autoptr(GArray) matches = array_new(struct match);
	struct spec reading = *spec;

	reading.kind = kind;
	if (kind == SPEC_FUNCTION)
		return lookup_matches(object, &reading, matches);

	g_autoptr(GPtrArray) functions = functions_in_path(object->index, &reading);

	return functions->len;
}

void lookup_settle_kind(struct object *object, struct spec *spec)
{
	if (!spec_place_is_ambiguous(spec->place) || spec->returns || spec->file)
		return;
	if (spec->kind == SPEC_FUNCTION && (!spec->has_lines || spec->first_line) &&
	    !lookup_finds_as(object, spec, SPEC_FUNCTION) &&
	    lookup_finds_as(object, spec, SPEC_PATH))
		spec->kind = SPEC_PATH;
	else if (spec->kind == SPEC_PATH && go_object(object) &&
		 !lookup_finds_as(object, spec, SPEC_PATH) &&
		 (!spec_has_source_suffix(spec->place) ||
		  lookup_finds_as(object, spec, SPEC_FUNCTION)))
		spec->kind = SPEC_FUNCTION;
}
