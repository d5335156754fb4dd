#include "preprocess/removed_functions.h"

#include "debuginfo/index.h"
#include "debuginfo/names.h"
#include "preprocess/plan_target.h"
#include "preprocess/selection.h"
#include "source/syntax/definition_list.h"

/* How many symbols away from a folded function's copy one with DWARF is looked for. */
#define COPY_REACH 8

struct selected_file {
	struct source_file *file;
	const struct function_info *planned_with;
	bool *has_code; /* by line */
	GArray *units;	/* uint64_t: those that have code of it */
};

static void selected_file_free(struct selected_file *selected)
{
	g_free(selected->has_code);
	g_array_unref(selected->units);
	g_free(selected);
}

static void target_note_files(const struct target *target, GHashTable *by_file, GPtrArray *files)
{
	array_each (struct scope, scope, target->debuginfo->scopes) {
		struct source_file *file = scope->declared.file;

		array_each (struct selection, selection, target->selections) {
			if (!file || !file->lines || file->suspect ||
			    g_hash_table_contains(by_file, file) ||
			    !selection_takes_removed_functions(selection, file))
				continue;

			struct selected_file *selected = g_new(struct selected_file, 1);

			*selected = (struct selected_file){ .file = file,
							    .planned_with = target->debuginfo,
							    .units = array_new(uint64_t),
							    .has_code = g_new0(
								    bool, file->lines->len + 1) };
			g_hash_table_insert(by_file, file, selected);
			g_ptr_array_add(files, selected);
		}
	}
}

static void place_note(const struct place *place, GHashTable *by_file)
{
	struct selected_file *selected = g_hash_table_lookup(by_file, place->file);

	if (selected && place->line <= selected->file->lines->len)
		selected->has_code[place->line] = true;
}

static bool function_is_defined_by(const struct selected_file *selected,
				   const struct index_function *function,
				   const struct listed_definition *definition)
{
	struct index *index = selected->planned_with->object->index;

	return function->line >= definition->name->start.line &&
	       function->line <= definition->last_line &&
	       function->file < index_count(index, INDEX_FILES) &&
	       g_str_equal(index_file(index, function->file), selected->file->full_path);
}

/* The index has the functions that --exclude kept out of the plan too. Go may give one no line. */
static bool definition_has_code(const struct selected_file *selected,
				const struct listed_definition *definition, const char *name)
{
	struct index *index = selected->planned_with->object->index;

	for (uint32_t line = definition->name->start.line; line <= definition->last_line; line++)
		if (selected->has_code[line])
			return true;
	span_each (row, index_functions_keyed(index, name)) {
		const struct index_function *function = index_function(index, row);

		if (function->copies.count &&
		    function_is_defined_by(selected, function, definition))
			return true;
	}
	return false;
}

static uint64_t unit_at(struct index *index, uint64_t address)
{
	uint32_t subprogram = index_subprogram_at(index, address);

	return subprogram == MAP_NONE ? 0 : index_subprogram(index, subprogram)->unit;
}

/* Each table goes from the bare name of a function symbol to a set of units. */
struct symbol_units {
	GHashTable *aliases;	 /* it shares its address with a function of those */
	GHashTable *undescribed; /* it is in no unit, and lies near a function of those */
};

static void symbol_units_free(struct symbol_units *found)
{
	g_hash_table_unref(found->aliases);
	g_hash_table_unref(found->undescribed);
	g_free(found);
}

static void symbol_note_unit(GHashTable *names, struct object *object,
			     const struct index_symbol *symbol, uint64_t unit)
{
	g_autofree char *name = name_of_symbol(object, index_string(object->index, symbol->name));
	g_autofree char *key = name_key(name);

	if (!g_hash_table_contains(names, key))
		g_hash_table_insert(names, g_strdup(key), g_hash_table_new(NULL, NULL));
	g_hash_table_add(g_hash_table_lookup(names, key), GSIZE_TO_POINTER(unit));
}

static struct symbol_units *symbol_units_find(struct object *object)
{
	struct symbol_units *found = g_new(struct symbol_units, 1);
	uint32_t count = index_header(object->index)->function_symbols;

	found->aliases = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
					       (GDestroyNotify)g_hash_table_unref);
	found->undescribed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
						   (GDestroyNotify)g_hash_table_unref);
	for (uint32_t row = 0; row < count; row++) {
		const struct index_symbol *symbol = index_symbol(object->index, row);
		uint64_t unit = unit_at(object->index, symbol->address);

		if ((row && symbol[-1].address == symbol->address) ||
		    (row + 1 < count && symbol[1].address == symbol->address))
			symbol_note_unit(found->aliases, object, symbol, unit);
		for (uint32_t near = row - MIN(row, COPY_REACH);
		     !unit && near < MIN(count, row + COPY_REACH); near++) {
			uint64_t other =
				unit_at(object->index, index_symbol(object->index, near)->address);

			if (other)
				symbol_note_unit(found->undescribed, object, symbol, other);
		}
	}
	return found;
}

/* A compiler folds functions within a unit. A linker may cross units, but leaves both in DWARF. */
static bool definition_is_folded(const struct selected_file *selected,
				 const struct listed_definition *definition, const char *name,
				 GHashTable *aliases)
{
	struct index *index = selected->planned_with->object->index;
	GHashTable *units = g_hash_table_lookup(aliases, name);

	if (!units)
		return false;
	span_each (row, index_functions_keyed(index, name))
		if (function_is_defined_by(selected, index_function(index, row), definition))
			return true;
	array_each (uint64_t, unit, selected->units)
		if (g_hash_table_contains(units, GSIZE_TO_POINTER(*unit)))
			return true;
	return g_hash_table_contains(units, NULL);
}

/*
 * GCC gives a folded function a copy of the code if it must have an address of its own. DWARF does
 * not describe that, but its symbol lies among those of its unit.
 */
static bool definition_is_copied(const struct selected_file *selected, const char *name,
				 GHashTable *undescribed)
{
	GHashTable *units = g_hash_table_lookup(undescribed, name);

	array_each (uint64_t, unit, selected->units)
		if (units && g_hash_table_contains(units, GSIZE_TO_POINTER(*unit)))
			return true;
	return false;
}

/* Text under a condition is known to have been compiled only if some of it has code. */
static void file_note_removed(struct parsed_functions *parsed, const struct selected_file *selected,
			      const struct source_filter *filter,
			      const struct symbol_units *symbols)
{
	g_autoptr(GArray) definitions = tokenized_file_definitions(
		parsed_functions_tokens(parsed, selected->file, selected->planned_with));
	g_autoptr(GHashTable) compiled = g_hash_table_new(NULL, NULL);

	g_hash_table_add(compiled, NULL);
	for (int adds = false; adds <= true; adds++)
		array_each (struct listed_definition, definition, definitions) {
			g_autofree char *name =
				g_strndup(definition->name->text, definition->name->length);
			void *condition = GUINT_TO_POINTER(definition->condition);
			struct parsed_function *function;

			if (definition_has_code(selected, definition, name))
				g_hash_table_add(compiled, condition);
			else if (adds && !definition->is_on_demand &&
				 g_hash_table_contains(compiled, condition) &&
				 !source_filter_excludes_function(filter, name) &&
				 (function = parsed_functions_add_without_code(
					  parsed, selected->file, definition->name,
					  selected->planned_with))) {
				function->is_copied =
					definition_is_copied(selected, name, symbols->undescribed);
				function->is_folded = function->is_copied ||
						      definition_is_folded(selected, definition,
									   name, symbols->aliases);
			}
		}
}

void removed_functions_note(struct parsed_functions *parsed, const GPtrArray *targets,
			    const struct source_filter *filter)
{
	g_autoptr(GHashTable) by_file = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) symbols =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)symbol_units_free);
	g_autoptr(GPtrArray) files =
		g_ptr_array_new_with_free_func((GDestroyNotify)selected_file_free);

	for (guint i = 0; i < targets->len; i++)
		target_note_files(targets->pdata[i], by_file, files);
	for (guint i = 0; files->len && i < targets->len; i++) {
		const struct function_info *debuginfo =
			((const struct target *)targets->pdata[i])->debuginfo;
		struct selected_file *selected = g_hash_table_lookup(
			by_file, function_info_scope(debuginfo, 0)->declared.file);

		if (selected)
			array_add(uint64_t, selected->units,
				  unit_at(debuginfo->object->index, debuginfo->entry));
		array_each (struct scope, scope, debuginfo->scopes) {
			place_note(&scope->declared, by_file);
			place_note(&scope->call, by_file);
		}
		array_each (struct row, row, debuginfo->rows)
			place_note(&row->place, by_file);
	}
	for (guint i = 0; i < files->len; i++) {
		const struct selected_file *selected = files->pdata[i];
		struct object *object = selected->planned_with->object;

		if (!g_hash_table_contains(symbols, object))
			g_hash_table_insert(symbols, object, symbol_units_find(object));
		file_note_removed(parsed, selected, filter, g_hash_table_lookup(symbols, object));
	}
}
