#include "preprocess/lookup.h"

#include <string.h>

#include "preprocess/index.h"
#include "preprocess/indirect.h"
#include "preprocess/object_private.h"

#define MAX_FILES_NAMED 6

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

static void lookup_add_copy(struct lookup *lookup, uint32_t routine, uint32_t distance)
{
	struct match match = { .object = lookup->object };

	if (object_routine_die(lookup->object, routine, 0, &match.routine) &&
	    object_routine_die(lookup->object, routine, distance, &match.scope) &&
	    g_hash_table_add(lookup->seen, match.scope.addr))
		g_array_append_val(lookup->matches, match);
}

static void lookup_add_function(struct lookup *lookup, const struct index_function *function)
{
	if (!lookup_wants_file(lookup, function->file) ||
	    !g_hash_table_add(lookup->seen, (void *)function))
		return;
	span_each (row, function->copies) {
		const struct index_copy *copy = index_copy(lookup->index, row);

		lookup_add_copy(lookup, copy->routine, copy->distance);
	}
}

static void lookup_add_bare_symbol(struct lookup *lookup, const struct symbol *symbol)
{
	/* Aliases have one address, and so one best name. */
	const struct symbol *best = object_symbol_at(lookup->object, symbol->address);

	if (!best || best->address != symbol->address)
		best = symbol;
	if (!lookup->spec->file && g_hash_table_add(lookup->seen, (void *)best))
		(void)array_add(struct match, lookup->matches, lookup->object,
				symbol->size ? symbol : best, { 0 }, { 0 });
}

static const struct index_function *routine_function(struct index *index, uint32_t routine)
{
	return index_function(index, index_routine(index, routine)->function);
}

/* An alias stands for its function in all its copies. A clone's name stands for that clone. */
static void lookup_add_symbol(struct lookup *lookup, const struct symbol *symbol)
{
	uint32_t routine = index_routine_at(lookup->index, symbol->address);

	if (routine == MAP_NONE) {
		lookup_add_bare_symbol(lookup, symbol);
		return;
	}

	const struct index_function *function = routine_function(lookup->index, routine);

	if (!strchr(symbol->name, '.'))
		lookup_add_function(lookup, function);
	else if (lookup_wants_file(lookup, function->file))
		lookup_add_copy(lookup, routine, 0);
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

/* A cold part is jumped to, and never called. */
static bool symbol_is_no_entry(const char *name)
{
	return strstr(name, ".cold");
}

static bool symbol_matches(const char *pattern, const char *symbol)
{
	if (symbol_is_no_entry(symbol))
		return false;
	if (!g_str_has_prefix(symbol, "_Z") && !strchr(symbol, '.'))
		return name_matches(pattern, symbol, "");

	g_autofree char *name = name_of_symbol(symbol);

	return name_matches(pattern, name, symbol) ||
	       (strchr(pattern, '.') && name_matches(pattern, symbol, ""));
}

/* Tries the symbols that start with `prefix`. DWARF has said all about those that it `covers`. */
static void lookup_symbols_from(struct lookup *lookup, const char *prefix, bool covered_too)
{
	struct map_span span = index_symbols_named(lookup->index, prefix, true);

	span_each (place, span) {
		uint32_t row = index_symbol_by_name(lookup->index, place);
		const struct index_symbol *symbol = index_symbol(lookup->index, row);

		if (symbol->flags & SYMBOL_FUNCTION &&
		    (covered_too || index_routine_at(lookup->index, symbol->address) == MAP_NONE) &&
		    symbol_matches(lookup->spec->place, index_string(lookup->index, symbol->name)))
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
	if (!lookup->matches->len || spec_is_glob(pattern))
		lookup_symbols_from(lookup, "_Z", false);
}

/* Some compilers name an IFUNC's chooser after the function, though it is never what is meant. */
static bool function_is_chooser(struct lookup *lookup, const struct index_function *function)
{
	struct map_span span = index_symbols_named(
		lookup->index, index_string(lookup->index, function->name), false);

	span_each (place, span) {
		const struct index_symbol *symbol =
			index_symbol(lookup->index, index_symbol_by_name(lookup->index, place));
		uint32_t routine = index_routine_at(lookup->index, symbol->address);

		if (symbol->flags & SYMBOL_INDIRECT && routine != MAP_NONE &&
		    routine_function(lookup->index, routine) == function)
			return true;
	}
	return false;
}

static bool function_matches(struct index *index, const struct index_function *function,
			     const char *pattern)
{
	return name_matches(pattern, index_string(index, function->name),
			    index_string(index, function->linkage));
}

static struct map_span functions_to_try(struct index *index, const char *pattern)
{
	if (spec_is_glob(pattern))
		return (struct map_span){ 0, index_count(index, INDEX_FUNCTIONS) };

	g_autofree char *name =
		g_str_has_prefix(pattern, "_Z") ? name_of_symbol(pattern) : g_strdup(pattern);
	g_autofree char *key = name_key(name);

	return index_functions_keyed(index, key);
}

static void lookup_function(struct lookup *lookup)
{
	struct map_span span = functions_to_try(lookup->index, lookup->spec->place);

	span_each (row, span) {
		const struct index_function *function = index_function(lookup->index, row);

		if (function_matches(lookup->index, function, lookup->spec->place) &&
		    !function_is_chooser(lookup, function))
			lookup_add_function(lookup, function);
	}
	lookup_symbols(lookup);
}

static void lookup_path(struct lookup *lookup)
{
	const struct spec *spec = lookup->spec;
	uint32_t files = index_count(lookup->index, INDEX_FILES);
	g_autofree bool *wanted = g_new0(bool, files + 1);
	bool any = false;

	for (uint32_t file = 0; file < files; file++)
		any |= wanted[file] =
			spec_path_matches(spec->place, index_file(lookup->index, file));
	for (uint32_t row = 0; any && row < index_count(lookup->index, INDEX_FUNCTIONS); row++) {
		const struct index_function *function = index_function(lookup->index, row);

		/* Where a function ends is not known, and its type may be a line above its name. */
		if (function->file < files && wanted[function->file] &&
		    (!spec->has_lines || function->line <= spec->last_line + 1))
			lookup_add_function(lookup, function);
	}
}

static void lookup_address(struct lookup *lookup)
{
	uint32_t routine = index_routine_at(lookup->index, lookup->spec->address);
	const struct symbol *symbol =
		object_function_at(lookup->object, lookup->spec->address, NULL);

	if (routine != MAP_NONE)
		lookup_add_copy(lookup, routine, 0);
	else if (symbol && !lookup->object->private->kallsyms)
		lookup_add_bare_symbol(lookup, symbol);
}

bool lookup_matches(struct object *object, const struct spec *spec, GArray *matches)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) found = array_new(struct match);
	struct lookup lookup = { object, object->private->index, spec, found, seen };

	if (spec->kind == SPEC_FUNCTION)
		lookup_function(&lookup);
	else if (spec->kind == SPEC_PATH)
		lookup_path(&lookup);
	else
		lookup_address(&lookup);
	g_array_append_vals(matches, found->data, found->len);
	return found->len;
}

static bool function_is_inlined_only(struct index *index, const struct index_function *function)
{
	span_each (row, function->copies)
		if (!index_copy(index, row)->distance)
			return false;
	return true;
}

static struct function_name function_describe(struct object *object,
					      const struct index_function *function)
{
	struct index *index = object->private->index;

	return (struct function_name){ index_string(index, function->name),
				       index_short_path(index, index_file(index, function->file)),
				       function->line, object,
				       function_is_inlined_only(index, function) };
}

/* A symbol adds a name if no DWARF covers it, or if it is an alias that others link to. */
static void symbol_add_name(struct object *object, const struct index_symbol *symbol, GArray *names)
{
	struct index *index = object->private->index;
	uint32_t routine = index_routine_at(index, symbol->address);
	const char *raw = index_string(index, symbol->name);
	g_autofree char *name = name_of_symbol(raw);
	struct function_name row = { .file = "", .object = object };

	if (routine != MAP_NONE) {
		if (!(symbol->flags & SYMBOL_GLOBAL) || g_str_has_prefix(raw, "_Z"))
			return;
		row = function_describe(object, routine_function(index, routine));
	}
	row.name = g_string_chunk_insert_const(object->private->strings, name);
	g_array_append_val(names, row);
}

void lookup_functions(struct object *object, const char *glob, GArray *names)
{
	struct index *index = object->private->index;
	struct map_span span = functions_to_try(index, glob);

	span_each (row, span) {
		const struct index_function *function = index_function(index, row);

		if (function_matches(index, function, glob))
			g_array_append_vals(
				names,
				(struct function_name[]){ function_describe(object, function) }, 1);
	}
	for (uint32_t row = 0; row < index_header(index)->function_symbols; row++) {
		const struct index_symbol *symbol = index_symbol(index, row);

		if (symbol_matches(glob, index_string(index, symbol->name)))
			symbol_add_name(object, symbol, names);
	}
}

static bool explain_files(struct object *object, const struct spec *spec, GString *out)
{
	g_autoptr(GArray) names = array_new(struct function_name);
	g_autoptr(GHashTable) files = g_hash_table_new(g_str_hash, g_str_equal);

	lookup_functions(object, spec->place, names);
	array_each (struct function_name, name, names) {
		if (!*name->file || !g_hash_table_add(files, (void *)name->file))
			continue;
		if (g_hash_table_size(files) > MAX_FILES_NAMED) {
			g_string_append(out, " and others");
			break;
		}
		g_string_append_printf(
			out, "%s%s", g_hash_table_size(files) > 1 ? ", " : "\n  it is defined in ",
			name->file);
	}
	return g_hash_table_size(files);
}

static bool object_imports(struct object *object, const char *name)
{
	const Elf_Data *names = elf_file_data(object->private->code, ".dynstr");
	Elf_Data *symbols = elf_file_data(object->private->code, ".dynsym");
	GElf_Sym symbol;

	for (int i = 1; names && symbols && gelf_getsym(symbols, i, &symbol); i++)
		if (symbol.st_shndx == SHN_UNDEF && symbol.st_name + strlen(name) < names->d_size &&
		    !memcmp((const char *)names->d_buf + symbol.st_name, name, strlen(name) + 1))
			return true;
	return false;
}

bool lookup_explain(struct object *object, const struct spec *spec, GString *out)
{
	struct index *index = object->private->index;
	struct map_span span = index_symbols_named(index, spec->place, false);

	if (spec->kind != SPEC_FUNCTION)
		return false;
	if (spec->file)
		return explain_files(object, spec, out);
	if (!span.count && object->kind == OBJECT_USER && object_imports(object, spec->place)) {
		g_string_append(
			out, "\n  it is imported from a library: name that with -x, as in -x libc");
		return true;
	}
	if (!span.count)
		return false;

	uint32_t flags = index_symbol(index, index_symbol_by_name(index, span.first))->flags;

	g_string_append_printf(
		out, "\n  %s is %s", spec->place,
		flags & SYMBOL_INDIRECT
			? "an IFUNC, and the versions that it chooses from have no symbols"
			: "a variable or a label, not a function");
	return true;
}

void lookup_near_names(struct object *object, const struct spec *spec, struct near_names *near)
{
	struct index *index = object->private->index;

	if (spec->kind == SPEC_PATH) {
		for (uint32_t row = 0; row < index_count(index, INDEX_FILES); row++) {
			const char *path = index_file(index, row), *slash = strrchr(path, '/');

			near_names_add(near, slash ? slash + 1 : path,
				       index_short_path(index, path));
		}
		return;
	}
	for (uint32_t row = 0; row < index_count(index, INDEX_FUNCTIONS); row++) {
		const struct index_function *function = index_function(index, row);

		near_names_add(near, index_string(index, function->key),
			       index_string(index, function->name));
	}
	for (uint32_t row = 0; row < index_header(index)->function_symbols; row++) {
		const char *name = index_string(index, index_symbol(index, row)->name);

		if (!strchr(name, '.') && !g_str_has_prefix(name, "_Z"))
			near_names_add(near, name, name);
	}
}
