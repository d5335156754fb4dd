#include "preprocess/project_plan.h"

#include "debuginfo/elf_file.h"
#include "debuginfo/index.h"
#include "lib/util/path.h"

static bool file_has_dwarf(const char *path)
{
	g_autoptr(ElfFile) file = elf_file_open(path, NULL);

	return file && elf_file_has_dwarf(file);
}

static bool object_has_code_for(struct object *object, const struct spec *spec)
{
	uint32_t files = index_count(object->index, INDEX_FILES);
	g_autofree bool *asked = g_new0(bool, files);

	for (uint32_t row = 0; row < index_count(object->index, INDEX_FUNCTIONS); row++) {
		const struct index_function *function = index_function(object->index, row);

		if (function->file >= files || asked[function->file] || !function->copies.count)
			continue;
		if (spec_names_file(spec, index_file(object->index, function->file)))
			return true;
		asked[function->file] = true;
	}
	return false;
}

static struct spec *spec_for_project(const char *root, const char *program)
{
	struct spec *spec = g_new(struct spec, 1);

	*spec = (struct spec){ .text = g_strdup("./"),
			       .program = g_strdup(program),
			       .kind = SPEC_PATH,
			       .place = g_strdup("/"),
			       .within = g_strdup(root),
			       .whole_project = true,
			       .values = g_new0(char *, 1) };
	return spec;
}

static bool map_has_selected_lines(const struct map *map)
{
	map_each (statement, map)
		if (statement->flags & STATEMENT_SELECTED)
			return true;
	return false;
}

bool project_plan_program(const struct plan_options *options, const char *path,
			  struct project_plan *planned, GError **error)
{
	bool under_root = path_is_within(path, options->filter.root);

	*planned = (struct project_plan){ 0 };
	if (!under_root && !file_has_dwarf(path))
		return true;

	g_autoptr(Finder) finder = finder_new(&options->finder);
	g_autoptr(GPtrArray) specs = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free);
	struct object *object = finder_object(finder, path, NULL);
	struct plan_options with_spec = *options;

	g_ptr_array_add(specs, spec_for_project(options->filter.root, path));
	planned->lacks_debuginfo = object && !object->dwarf && under_root;
	if (!object || !object->dwarf || !object_has_code_for(object, specs->pdata[0]))
		return true;
	with_spec.specs = specs;

	g_autoptr(Map) map = plan_make_with(finder, &with_spec, error);

	if (!map)
		return false;
	if (map_has_selected_lines(map))
		planned->map = g_steal_pointer(&map);
	return true;
}
