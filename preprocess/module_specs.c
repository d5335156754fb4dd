#include "preprocess/module_specs.h"

#include "debuginfo/index.h"
#include "lib/util/error.h"
#include "lib/util/path.h"

/* For each row of the index's files, whether code of the module comes from it. */
static bool *files_with_code(struct index *index)
{
	uint32_t files = index_count(index, INDEX_FILES);
	bool *has_code = g_new0(bool, files);

	for (uint32_t row = 0; row < index_count(index, INDEX_FUNCTIONS); row++) {
		const struct index_function *function = index_function(index, row);

		if (function->file < files && function->copies.count)
			has_code[function->file] = true;
	}
	return has_code;
}

static bool file_is_beside_a_unit(struct index *index, const bool *has_code, const char *path)
{
	for (uint32_t row = 0; row < index_count(index, INDEX_FILES); row++) {
		const char *unit = index_file(index, row);

		if (!has_code[row] || g_str_has_suffix(unit, ".h"))
			continue;

		g_autofree char *directory = g_path_get_dirname(unit);

		if (unit == path || path_below(path, directory))
			return true;
	}
	return false;
}

static void module_add_specs(struct object *module, GPtrArray *specs)
{
	struct index *index = module->index;
	g_autofree bool *has_code = files_with_code(index);

	for (uint32_t row = 0; row < index_count(index, INDEX_FILES); row++) {
		if (!has_code[row] ||
		    !file_is_beside_a_unit(index, has_code, index_file(index, row)))
			continue;

		const char *path = index_short_path(index, index_file(index, row));
		struct spec *spec = g_new(struct spec, 1);

		*spec = (struct spec){ .text = g_strdup(path),
				       .module = g_strdup(module->name),
				       .kind = SPEC_PATH,
				       .place = g_strdup(path),
				       .values = g_new0(char *, 1) };
		g_ptr_array_add(specs, spec);
	}
}

GPtrArray *module_specs(const struct finder_options *options, GError **error)
{
	g_autoptr(GPtrArray) specs = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free);
	g_autoptr(Finder) finder = finder_new(options);

	for (guint i = 0; i < options->kmods->len; i++) {
		struct object *module = finder_module(finder, options->kmods->pdata[i], error);

		if (!module)
			return NULL;
		if (!module->dwarf) {
			(void)fail(error, "%s", module->no_dwarf);
			return NULL;
		}
		module_add_specs(module, specs);
	}
	return g_steal_pointer(&specs);
}
