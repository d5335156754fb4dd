#include "annotate/coverage/filter.h"

#include "debuginfo/spec.h"
#include "lib/util/error.h"
#include "source/source_text.h"

void coverage_set_root(struct coverage *coverage, const struct source_filter *filter)
{
	g_autoptr(GHashTable) renames = g_hash_table_new(g_str_hash, g_str_equal);

	array_each (struct coverage_file, file, coverage->files)
		g_hash_table_insert(renames, (char *)file->path,
				    (char *)source_filter_path(filter, file->path, file->location));
	coverage_rename_files(coverage, renames);
}

/* A function that is kept keeps its lines, as where templates or lambdas share them. */
static void file_exclude_functions(struct coverage_file *file, const struct source_filter *filter)
{
	g_autoptr(GArray) functions = g_array_copy(file->functions);
	g_autoptr(GArray) excluded = array_new(struct coverage_function);

	g_array_set_size(file->functions, 0);
	array_each (struct coverage_function, function, functions)
		g_array_append_val(source_filter_excludes_function(filter, function->name)
					   ? excluded
					   : file->functions,
				   *function);
	array_each (struct coverage_function, function, excluded) {
		bool is_shared = false;

		array_each (struct coverage_function, kept, file->functions)
			is_shared |= kept->first_line == function->first_line &&
				     kept->last_line >= function->last_line;
		if (!is_shared)
			coverage_remove_lines(file, function->first_line, function->last_line);
	}
}

/* A result without text is checked against the file on this machine, if that has its digest. */
static bool file_fits_patch(struct coverage *coverage, const struct coverage_file *file,
			    const struct patch *patch, const struct patch_file *changes,
			    GError **error)
{
	g_autoptr(GPtrArray) source = *file->digest ? patch_file_read(changes) : NULL;
	g_autofree char *digest = source ? source_digest(source) : NULL;

	if (!g_strcmp0(digest, file->digest))
		return patch_check_file(patch, changes, source, error);
	array_each (struct patch_line, line, changes->lines) {
		const char *text = coverage_text(file, line->line);

		if (text && !patch_check_line(patch, changes, line, text, error))
			return false;
	}
	if (!file->texts->len)
		coverage_note(
			coverage,
			"the diff could not be checked against %s, whose text is not in the result",
			file->path);
	return true;
}

static void file_keep_changes(struct coverage_file *file, const struct patch_file *changes)
{
	g_autoptr(GArray) lines = g_array_copy(file->lines);
	uint32_t unchanged_from = 1;

	array_each (struct coverage_line, line, lines) {
		if (!patch_file_changes(changes, line->line, MAX(line->line, line->last_line)))
			continue;
		coverage_remove_lines(file, unchanged_from, line->line - 1);
		unchanged_from = line->line + 1;
	}
	coverage_remove_lines(file, unchanged_from, UINT32_MAX);
	coverage_remove_empty_functions(file);
}

/* Headers are passed over: most have no code, and a report leaves out files that have none. */
static void note_files_not_measured(struct coverage *coverage, const struct source_filter *filter,
				    GHashTable *measured)
{
	for (guint i = 0; i < filter->patch->files->len; i++) {
		const struct patch_file *file = filter->patch->files->pdata[i];

		if (!g_hash_table_contains(measured, file) &&
		    patch_file_changes(file, 1, UINT32_MAX) && spec_has_source_suffix(file->path) &&
		    !g_regex_match_simple("\\.[hH][a-z+]*$", file->path, G_REGEX_RAW, 0) &&
		    !source_filter_excludes_file(filter, file->path, file->location ?: ""))
			coverage_note(
				coverage,
				"the diff changes %s, but none of that file's code was measured",
				file->path);
	}
}

static bool coverage_keep_patch(struct coverage *coverage, const struct source_filter *filter,
				GError **error)
{
	g_autoptr(GHashTable) measured = g_hash_table_new(NULL, NULL);

	coverage->is_patch = true;
	array_each (struct coverage_file, file, coverage->files) {
		const struct patch_file *changes =
			patch_find(filter->patch, file->path, file->location);

		if (!changes) {
			coverage_remove_lines(file, 1, UINT32_MAX);
			continue;
		}
		if (!file_fits_patch(coverage, file, filter->patch, changes, error))
			return false;
		g_hash_table_add(measured, (void *)changes);
		file_keep_changes(file, changes);
	}
	note_files_not_measured(coverage, filter, measured);
	return true;
}

bool coverage_filter(struct coverage *coverage, const struct source_filter *filter, GError **error)
{
	if (!source_filter_narrows(filter))
		return true;
	array_each (struct coverage_file, file, coverage->files) {
		if (source_filter_excludes_file(filter, file->path, file->location))
			coverage_remove_lines(file, 1, UINT32_MAX);
		file_exclude_functions(file, filter);
	}
	coverage_remove_empty_files(coverage);
	if (filter->patch && !coverage_keep_patch(coverage, filter, error))
		return false;
	coverage_remove_empty_files(coverage);
	return true;
}
