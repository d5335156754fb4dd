#include "cli/filter_options.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/util/error.h"
#include "lib/util/path.h"

/* A result may come from a machine whose directories this one lacks. */
bool filter_set_root(void *target, const char *argument, GError **error)
{
	struct source_filter *filter = target;

	if (filter->root)
		return fail_usage(error, "it can be given only once");
	filter->root = realpath(argument, NULL);
	if (!filter->root && *argument != '/')
		return fail_usage(error, "cannot find %s: %s", argument, g_strerror(errno));
	if (filter->root && !g_file_test(filter->root, G_FILE_TEST_IS_DIR))
		return fail_usage(error, "%s is not a directory", argument);
	filter->root = filter->root ?: path_normalise(argument);
	return true;
}

bool filter_load_patch(struct source_filter *filter, const char *path, GError **error)
{
	if (!path)
		return true;

	g_autofree char *root = filter->root ? g_strdup(filter->root) : source_default_root();

	filter->patch = patch_load(path, root, error);
	return filter->patch;
}
