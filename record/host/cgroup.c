#include "record/host/cgroup.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>

#include "lib/util/error.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

static bool is_cgroup(const char *directory)
{
	g_autofree char *procs = g_build_filename(directory, "cgroup.procs", NULL);

	return g_file_test(procs, G_FILE_TEST_IS_REGULAR);
}

char *cgroup_directory(const char *path, GError **error)
{
	g_autofree char *mounted = g_build_filename(CGROUP_MOUNT, path, NULL);

	if (is_cgroup(path))
		return g_canonicalize_filename(path, NULL);
	if (is_cgroup(mounted))
		return g_steal_pointer(&mounted);
	(void)fail(error,
		   "there is no cgroup %s\n"
		   "  give its directory, or its path under " CGROUP_MOUNT,
		   path);
	return NULL;
}

static char *file_read(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, NULL);
	return text;
}

static void threads_add(GHashTable *threads, const char *directory, int inotify)
{
	if (inotify >= 0)
		inotify_add_watch(inotify, directory, IN_MODIFY | IN_CREATE);

	g_autofree char *text =
		file_read(directory, "cgroup.threads") ?: file_read(directory, "tasks");
	DIR *entries = opendir(directory);

	for (char *rest = text, *row; (row = strsep(&rest, "\n")) && *row;)
		g_hash_table_add(threads, GINT_TO_POINTER(strtol(row, NULL, 10)));
	for (const struct dirent *entry; entries && (entry = readdir(entries));) {
		if (entry->d_type != DT_DIR || g_str_equal(entry->d_name, ".") ||
		    g_str_equal(entry->d_name, ".."))
			continue;

		g_autofree char *below = g_build_filename(directory, entry->d_name, NULL);

		threads_add(threads, below, inotify);
	}
	if (entries)
		closedir(entries);
}

GHashTable *cgroup_threads(const char *directory, int inotify)
{
	GHashTable *threads = g_hash_table_new(NULL, NULL);

	threads_add(threads, directory, inotify);
	return threads;
}
