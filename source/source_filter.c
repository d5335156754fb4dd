#include "source/source_filter.h"

#include <string.h>
#include <unistd.h>

#include "debuginfo/names.h"
#include "debuginfo/spec.h"
#include "lib/util/path.h"

void source_filter_clear(struct source_filter *filter)
{
	g_clear_pointer(&filter->root, g_free);
	g_clear_pointer(&filter->excludes, g_ptr_array_unref);
	g_clear_pointer(&filter->patch, patch_free);
}

char *source_default_root(void)
{
	/* Not g_get_current_dir(), which gives $PWD with its links. */
	g_autofree char *current = getcwd(NULL, 0) ?: g_strdup("/");
	g_autofree char *directory = g_strdup(current);

	for (char *slash; (slash = strrchr(directory, '/')); *slash = '\0') {
		g_autofree char *git = g_strconcat(directory, "/.git", NULL);

		if (g_file_test(git, G_FILE_TEST_EXISTS))
			return g_steal_pointer(&directory);
	}
	return g_steal_pointer(&current);
}

bool source_filter_narrows(const struct source_filter *filter)
{
	return filter->excludes || filter->patch;
}

const char *source_filter_path(const struct source_filter *filter, const char *path,
			       const char *location)
{
	if (!filter->root || !*location)
		return path;
	return g_str_equal(filter->root, "/") ? location + 1
					      : path_below(location, filter->root) ?: path;
}

static bool glob_matches_path(const char *glob, const char *path)
{
	g_autofree char *below = g_strconcat(glob, "/", NULL);

	return spec_path_matches(glob, path) || spec_path_matches(below, path);
}

bool source_filter_excludes_file(const struct source_filter *filter, const char *path,
				 const char *location)
{
	for (guint i = 0; filter->excludes && i < filter->excludes->len; i++) {
		const char *glob = filter->excludes->pdata[i];

		/* A relative glob must not match the directories above the project. */
		if (glob_matches_path(glob, *glob == '/' && *location
						    ? location
						    : source_filter_path(filter, path, location)))
			return true;
	}
	return false;
}

bool source_filter_excludes_function(const struct source_filter *filter, const char *name)
{
	for (guint i = 0; filter->excludes && i < filter->excludes->len; i++)
		if (name_matches(filter->excludes->pdata[i], name, ""))
			return true;
	return false;
}
