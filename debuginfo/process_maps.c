#include "debuginfo/process_maps.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/util/array.h"
#include "lib/util/inode.h"

GArray *processes_list(void)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	GArray *processes = array_new(pid_t);

	for (const char *name; proc && (name = g_dir_read_name(proc));)
		if (g_ascii_isdigit(*name))
			(void)array_add(pid_t, processes, (pid_t)g_ascii_strtoll(name, NULL, 10));
	return processes;
}

static void process_mapping_clear(void *data)
{
	struct process_mapping *mapping = data;

	g_free(mapping->path);
	g_free(mapping->link);
}

/* A row reads "START-END r-xp OFFSET DEVICE INODE PATH". */
static bool process_mapping_parse(const char *row, struct process_mapping *mapping)
{
	const char *path = strchr(row, '/');
	char executable;

	if (!path ||
	    sscanf(row, "%" SCNx64 "-%" SCNx64 " %*2c%c%*c %" SCNx64 " %*s %" SCNu64,
		   &mapping->start, &mapping->end, &executable, &mapping->offset,
		   &mapping->inode) != 5 ||
	    executable != 'x')
		return false;
	mapping->deleted = g_str_has_suffix(path, PROC_DELETED);
	mapping->path =
		g_strndup(path, strlen(path) - (mapping->deleted ? strlen(PROC_DELETED) : 0));
	return true;
}

GArray *process_maps_read(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/maps", pid);
	g_autofree char *text = NULL;
	GArray *mappings = array_new(struct process_mapping);

	g_array_set_clear_func(mappings, process_mapping_clear);
	g_file_get_contents(path, &text, NULL, NULL);
	for (char *rest = text, *row; (row = strsep(&rest, "\n"));) {
		struct process_mapping mapping;

		if (!process_mapping_parse(row, &mapping))
			continue;
		mapping.link = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid,
					       mapping.start, mapping.end);
		g_array_append_val(mappings, mapping);
	}
	return mappings;
}

bool process_mapping_is_of(const struct process_mapping *mapping, const char *path)
{
	struct stat mapped, named;

	if (stat(path, &named) != 0)
		return false;
	if (stat(mapping->link, &mapped) == 0 && inode_is_same(&mapped, &named))
		return true;
	/* Each mount of an overlay has its own device number, and uprobes see through them all. */
	return mapping->inode == named.st_ino && program_names_agree(mapping->path, path);
}

static char *name_without_version(const char *path)
{
	char *name = g_path_get_basename(path);
	char *suffix = strstr(name, ".so.");

	if (suffix)
		suffix[strlen(".so")] = '\0';
	return name;
}

bool program_names_agree(const char *one, const char *other)
{
	g_autofree char *first = name_without_version(one);
	g_autofree char *second = name_without_version(other);

	return g_str_equal(first, second);
}
