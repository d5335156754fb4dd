/* Renames and removes parts of a finished result. */
#include <string.h>

#include "annotate/coverage/coverage.h"

static int file_compare(const void *a, const void *b)
{
	return strcmp(((const struct coverage_file *)a)->path,
		      ((const struct coverage_file *)b)->path);
}

static const char *path_renamed(GHashTable *renamed, const char *path)
{
	return path ? g_hash_table_lookup(renamed, path) ?: path : NULL;
}

/* Those of `renames` whose new path no other file has, or would get. */
static GHashTable *renames_without_clashes(struct coverage *coverage, GHashTable *renames)
{
	GHashTable *accepted = g_hash_table_new(g_str_hash, g_str_equal);
	bool has_clash = true;

	array_each (struct coverage_file, file, coverage->files)
		g_hash_table_insert(
			accepted, (char *)file->path,
			(char *)coverage_intern(coverage, path_renamed(renames, file->path)));
	while (has_clash) {
		g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);

		has_clash = false;
		array_each (struct coverage_file, file, coverage->files) {
			const char *path = path_renamed(accepted, file->path);
			const char *owner = g_hash_table_lookup(owners, path);

			if (owner) {
				g_hash_table_remove(accepted,
						    g_str_equal(owner, path) ? file->path : owner);
				has_clash = true;
			}
			g_hash_table_insert(owners, (char *)path, (char *)file->path);
		}
	}
	return accepted;
}

void coverage_rename_files(struct coverage *coverage, GHashTable *renames)
{
	g_autoptr(GHashTable) renamed = renames_without_clashes(coverage, renames);

	array_each (struct coverage_file, file, coverage->files) {
		file->path = path_renamed(renamed, file->path);
		array_each (struct coverage_branch, branch, file->branches)
			branch->to_path = path_renamed(renamed, branch->to_path);
	}
	array_each (struct coverage_path, path, coverage->paths)
		array_each (struct coverage_step, step, path->steps)
			step->path = path_renamed(renamed, step->path);
	g_array_sort(coverage->files, file_compare);
}

static void array_remove_lines(GArray *array, uint32_t first_line, uint32_t last_line)
{
	guint first = coverage_seek(array, first_line);
	guint end = last_line == UINT32_MAX ? array->len : coverage_seek(array, last_line + 1);

	if (first < end)
		g_array_remove_range(array, first, end - first);
}

void coverage_remove_branches(struct coverage_file *file, uint32_t first_line, uint32_t last_line)
{
	array_remove_lines(file->branches, first_line, last_line);
	array_remove_lines(file->conditions, first_line, last_line);
}

void coverage_remove_lines(struct coverage_file *file, uint32_t first_line, uint32_t last_line)
{
	array_remove_lines(file->lines, first_line, last_line);
	coverage_remove_branches(file, first_line, last_line);
}

void coverage_remove_empty_functions(struct coverage_file *file)
{
	guint kept = 0;

	array_each (struct coverage_function, function, file->functions)
		if (coverage_seek(file->lines, function->first_line) <
		    coverage_seek(file->lines, function->last_line + 1))
			g_array_index(file->functions, struct coverage_function, kept++) =
				*function;
	g_array_set_size(file->functions, kept);
}

void coverage_remove_empty_files(struct coverage *coverage)
{
	for (guint i = coverage->files->len; i--;)
		if (!g_array_index(coverage->files, struct coverage_file, i).lines->len)
			g_array_remove_index(coverage->files, i);
	array_each (struct coverage_path, path, coverage->paths) {
		guint kept = 0;

		array_each (struct coverage_step, step, path->steps)
			if (!step->path || coverage_file(coverage, step->path))
				g_array_index(path->steps, struct coverage_step, kept++) = *step;
		g_array_set_size(path->steps, kept);
	}
}
