#include "source/header_search.h"

#include "lib/util/array.h"
#include "lib/util/descriptor.h"
#include "source/source_text.h"

/* A project's include/ is seldom further above a file than that of drivers/net/wireless/ath/. */
#define MAX_ANCESTORS 5
/* Each costs a failed open() for every header that is not found. */
#define MAX_DIRECTORIES 24

static void directory_add(GPtrArray *directories, const char *parent, const char *name)
{
	g_autofree char *path = g_build_filename(parent, name, NULL);

	if (directories->len < MAX_DIRECTORIES &&
	    !g_ptr_array_find_with_equal_func(directories, path, g_str_equal, NULL) &&
	    g_file_test(path, G_FILE_TEST_IS_DIR))
		g_ptr_array_add(directories, g_steal_pointer(&path));
}

static void ancestors_add(GPtrArray *directories, const char *path, int count)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (!count || g_str_equal(parent, path))
		return;
	directory_add(directories, parent, "");
	directory_add(directories, parent, "include");
	ancestors_add(directories, parent, count - 1);
}

/* The unit lists the headers that declare something. <glib/gtypes.h> shows where <glib.h> is. */
static void unit_directories_add(GPtrArray *directories, const struct source_provenance *provenance)
{
	const char *root = file_access_root(provenance->object->access), *previous = NULL;

	directory_add(directories, root, "/usr/include");
	array_each (struct file_entry, entry, provenance->table->entries) {
		if (!entry->name || entry->directory == previous)
			continue;
		previous = entry->directory;

		g_autofree char *name = file_entry_name(entry);
		g_autofree char *built = file_table_build_path(provenance->table, name);
		g_autofree char *path = g_strconcat(root, built, NULL);

		if (*built == '/')
			ancestors_add(directories, path, 2);
	}
}

GPtrArray *header_directories(const struct source_file *file)
{
	GPtrArray *directories = g_ptr_array_new_with_free_func(g_free);
	const struct source_provenance *provenance = &file->provenance;

	if (!provenance->found_at)
		return directories;

	g_autofree char *name = g_path_get_basename(provenance->build_path);
	g_autofree char *path = g_canonicalize_filename(provenance->found_at, NULL);

	if (!g_str_has_suffix(path, name))
		return directories;
	ancestors_add(directories, path, MAX_ANCESTORS);
	if (provenance->object->kind == OBJECT_USER)
		unit_directories_add(directories, provenance);
	return directories;
}

GBytes *header_read(const struct source_file *file, const char *path)
{
	/* Most paths that are tried lead nowhere, and a checked open walks them part by part. */
	if (!g_file_test(path, G_FILE_TEST_EXISTS))
		return NULL;

	g_autofree char *refusal = NULL;
	g_auto(Descriptor) fd =
		file_access_open(file->provenance.object->access, NULL, path, &refusal);
	int64_t modified;

	return fd < 0 ? NULL : source_read(fd, &modified);
}
