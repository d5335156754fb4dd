/* What an object has to offer: for `list --functions`, and for a SPEC that matched nothing. */
#include <string.h>

#include "debuginfo/lookup.h"
#include "debuginfo/names_go.h"
#include "debuginfo/object_private.h"

#define MAX_FILES_NAMED 6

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
	struct index *index = object->index;

	return (struct function_name){ index_string(index, function->name),
				       index_short_path(index, index_file(index, function->file)),
				       function->line, object,
				       function_is_inlined_only(index, function) };
}

/* A symbol adds a name if no DWARF covers it, or if it is an alias that others link to. */
static void symbol_add_name(struct object *object, const struct index_symbol *symbol, GArray *names)
{
	struct index *index = object->index;
	uint32_t subprogram = index_subprogram_at(index, symbol->address);
	const char *raw = index_string(index, symbol->name);
	g_autofree char *name = name_of_symbol(object, raw);
	struct function_name row = { .file = "", .object = object };

	if (subprogram != MAP_NONE) {
		if (!(symbol->flags & SYMBOL_GLOBAL) || name_is_mangled(raw) ||
		    go_name_is_dotted(name))
			return;
		row = function_describe(object, index_subprogram_function(index, subprogram));
	}
	row.name = g_string_chunk_insert_const(object->private->strings, name);
	g_array_append_val(names, row);
}

void lookup_functions(struct object *object, const char *glob, GArray *names)
{
	struct index *index = object->index;
	struct map_span span = lookup_candidates(object, glob);

	span_each (row, span) {
		const struct index_function *function = index_function(index, row);

		if (function->copies.count && lookup_function_matches(index, function, glob))
			g_array_append_vals(
				names,
				(struct function_name[]){ function_describe(object, function) }, 1);
	}
	for (uint32_t row = 0; row < index_header(index)->function_symbols; row++) {
		const struct index_symbol *symbol = index_symbol(index, row);

		if (name_matches_symbol(object, glob, index_string(index, symbol->name)))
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
	struct index *index = object->index;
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
	struct index *index = object->index;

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

		if (!strchr(name, '.') && !name_is_mangled(name))
			near_names_add(near, name, name);
	}
}
