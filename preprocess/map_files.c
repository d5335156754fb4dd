#include "preprocess/map_files.h"

#include <string.h>

#include "lib/util/path.h"
#include "source/exclusion_markers.h"
#include "source/source_text.h"

void map_file_describe(struct map *map, uint32_t index, const struct source_file *source)
{
	struct map_file *file = map_file(map, index);
	guint first = map->exclusions->len;

	file->location = map_intern_text(map, source->location ?: "");
	if (!source->lines || source->suspect)
		return;

	g_autofree char *digest = source->location ? source_digest(source->lines) : NULL;

	file->digest = map_intern(map, digest);
	exclusion_markers_find(source->lines, source->path, map->exclusions);
	for (guint i = first; i < map->exclusions->len; i++)
		map_exclusion(map, i)->file = index;
}

/* The length of the directory that the file's path starts from, or 0. */
static size_t file_top_length(const struct map_file *file)
{
	if (*file->path == '/' || !path_ends_with(file->location, file->path))
		return 0;
	return strlen(file->location) - strlen(file->path) - 1;
}

/* The directory that holds the tops of all files whose paths clash, or NULL if none do. */
static char *clashing_files_directory(const struct map *map)
{
	g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
	char *common = NULL;

	map_each (file, map) {
		const struct map_file *other = g_hash_table_lookup(by_path, file->path);

		if (!file_top_length(file))
			continue;
		g_hash_table_insert(by_path, (char *)file->path, file);
		if (!other || g_str_equal(other->location, file->location))
			continue;

		g_autofree char *top = g_strndup(file->location, file_top_length(file));

		common = common ?: g_strndup(other->location, file_top_length(other));
		common[path_common_length(common, top)] = '\0';
	}
	return common;
}

/* Each program names files from its own top, so two may have different paths for one file. */
static void files_share_paths(struct map *map)
{
	g_autoptr(GHashTable) by_location = g_hash_table_new(g_str_hash, g_str_equal);

	map_each (file, map) {
		const char *other = g_hash_table_lookup(by_location, file->location);

		if (*file->location && (!other || path_is_more_telling(file->path, other)))
			g_hash_table_insert(by_location, (char *)file->location,
					    (char *)file->path);
	}
	map_each (file, map)
		file->path = g_hash_table_lookup(by_location, file->location) ?: file->path;
}

void map_files_name(struct map *map, const struct source_filter *filter)
{
	g_autofree char *common = clashing_files_directory(map);

	map_each (file, map) {
		const char *path = common ? path_below(file->location, common) : NULL;

		file->path = map_intern_text(
			map, source_filter_path(filter, path ?: file->path, file->location));
	}
	files_share_paths(map);
}
