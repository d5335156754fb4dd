#include "debuginfo/program_search.h"

#include <string.h>

#include "debuginfo/elf_file.h"
#include "debuginfo/process_maps.h"
#include "debuginfo/program.h"
#include "lib/util/array.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"
#include "lib/util/log.h"

/* A file that a name may stand for. */
struct candidate {
	char *name; /* a path to show */
	char *path; /* a path to open */
};

static void candidate_clear(void *data)
{
	struct candidate *candidate = data;

	g_free(candidate->name);
	g_free(candidate->path);
}

static GArray *candidates_new(void)
{
	GArray *candidates = array_new(struct candidate);

	g_array_set_clear_func(candidates, candidate_clear);
	return candidates;
}

static void candidates_add(GArray *candidates, const char *name, const char *path)
{
	(void)array_add(struct candidate, candidates, .name = g_strdup(name),
			.path = g_strdup(path));
}

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static int candidate_compare(const void *one, const void *other)
{
	return strcmp(((const struct candidate *)one)->name,
		      ((const struct candidate *)other)->name);
}

/* Keeps those that have just this name if there are any, and of several names for a file, one. */
static void candidates_reduce(GArray *candidates, const char *name)
{
	bool any_exact = false;

	g_array_sort(candidates, candidate_compare);
	array_each (struct candidate, candidate, candidates)
		any_exact |= g_str_equal(base_name(candidate->name), name);
	for (guint i = candidates->len; i-- > 0;) {
		const struct candidate *all = &g_array_index(candidates, struct candidate, 0);
		bool redundant = any_exact && !g_str_equal(base_name(all[i].name), name);

		for (guint later = i + 1; later < candidates->len; later++)
			redundant |= paths_are_same_file(all[i].path, all[later].path);
		if (redundant)
			g_array_remove_index(candidates, i);
	}
}

/* There is at least one candidate. */
static char *candidates_resolve(GArray *candidates, const char *name, GError **error)
{
	candidates_reduce(candidates, name);
	if (candidates->len == 1)
		return program_resolve(g_array_index(candidates, struct candidate, 0).path, error);

	g_autoptr(GString) list = g_string_new(NULL);

	array_each (struct candidate, candidate, candidates) {
		g_string_append_printf(list, "\n    %s", candidate->path);
		if (!g_str_equal(candidate->path, candidate->name))
			g_string_append_printf(list, " (%s)", candidate->name);
	}
	(void)fail(error, "'%s' matches %u libraries\n  give -x one of them:%s", name,
		   candidates->len, list->str);
	return NULL;
}

/* "libc" names libc.so.6 and libc-2.31.so. */
static bool library_has_name(const char *path, const char *name)
{
	const char *base = base_name(path);

	if (!*name || !g_str_has_prefix(base, name) || !strstr(base, ".so"))
		return false;

	const char *rest = base + strlen(name);

	return !*rest || g_str_has_prefix(rest, ".so") ||
	       ((*rest == '-' || *rest == '.') && g_ascii_isdigit(rest[1]));
}

/* The file's machine, or EM_NONE for a linker script such as libc.so, or a 32-bit library. */
static unsigned int library_machine(const char *path)
{
	g_autoptr(ElfFile) file = elf_file_open(path, NULL);

	return file && file->header.e_ident[EI_CLASS] == ELFCLASS64 ? file->header.e_machine
								    : EM_NONE;
}

static void candidates_add_from_directory(GArray *candidates, const char *name,
					  const char *directory)
{
	g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);

	for (const char *entry; listing && (entry = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(directory, entry, NULL);

		if (library_has_name(path, name) && library_machine(path) != EM_NONE)
			candidates_add(candidates, path, path);
	}
}

/*
 * ldconfig prints "\tlibc.so.6 (libc6,x86-64) => /lib/x86_64-linux-gnu/libc.so.6". Of the files
 * that have one name, the loader takes the first that is for its machine.
 */
static void candidates_add_from_loader_cache(GArray *candidates, const char *name)
{
	const char *argv[] = { "/sbin/ldconfig", "-p", NULL };
	g_autofree char *out = NULL;
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	unsigned int machine = library_machine("/proc/self/exe");

	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &out,
			  NULL, NULL, NULL))
		return;
	for (char *rest = out, *row; (row = strsep(&rest, "\n"));) {
		const char *arrow = strstr(row, " => "),
			   *path = arrow ? arrow + strlen(" => ") : "";

		if (library_has_name(path, name) && library_machine(path) == machine &&
		    g_hash_table_add(seen, (char *)base_name(path)))
			candidates_add(candidates, path, path);
	}
}

static char *search_file_system(const char *name, GError **error)
{
	if (strchr(name, '/'))
		return program_resolve(name, error);

	g_autofree char *on_path = g_find_program_in_path(name);

	if (on_path || g_file_test(name, G_FILE_TEST_IS_REGULAR))
		return program_resolve(on_path ?: name, error);

	g_autoptr(GArray) candidates = candidates_new();
	g_auto(GStrv) directories = g_strsplit(g_getenv("LD_LIBRARY_PATH") ?: "", ":", -1);

	for (char **directory = directories; *directory && !candidates->len; directory++)
		candidates_add_from_directory(candidates, name, *directory);
	if (!candidates->len)
		candidates_add_from_loader_cache(candidates, name);
	if (candidates->len)
		return candidates_resolve(candidates, name, error);
	(void)fail(
		error,
		"no program or library '%s' is on PATH, in this directory or known to the loader\n"
		"  give -x its path",
		name);
	return NULL;
}

/*
 * Whether the mapped file is what the process found at `path`. An upgrade deletes libz.so.1.2, and
 * points libz.so.1 at libz.so.1.3.
 */
static bool mapping_was_at(const struct process_mapping *mapping, const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	g_autofree char *its_directory = g_path_get_dirname(mapping->path);

	return g_str_equal(mapping->path, path) ||
	       (mapping->deleted && program_names_agree(mapping->path, path) &&
		paths_are_same_file(directory, its_directory));
}

/* `usual` is what the name stands for outside the process, or NULL. */
static bool mapping_has_name(const struct process_mapping *mapping, const char *name,
			     const char *usual)
{
	g_autofree char *absolute = g_canonicalize_filename(name, NULL);

	if (usual && (process_mapping_is_of(mapping, usual) || mapping_was_at(mapping, usual)))
		return true;
	if (strchr(name, '/'))
		return mapping_was_at(mapping, absolute);
	return g_str_equal(base_name(mapping->path), name) || library_has_name(mapping->path, name);
}

static GArray *candidates_in_process(const char *name, const char *usual, pid_t process)
{
	g_autoptr(GArray) mappings = process_maps_read(process);
	GArray *candidates = candidates_new();

	array_each (struct process_mapping, mapping, mappings) {
		if (!mapping_has_name(mapping, name, usual))
			continue;

		/* Only CAP_SYS_ADMIN may follow the link, so a path is better where one will do. */
		const char *path =
			usual && process_mapping_is_of(mapping, usual) ? usual
			: !mapping->deleted && process_mapping_is_of(mapping, mapping->path)
				? mapping->path
				: mapping->link;

		candidates_add(candidates, mapping->path, path);
	}
	return candidates;
}

char *program_search(const char *name, pid_t process, GError **error)
{
	if (!process || g_str_has_prefix(name, "/proc/"))
		return search_file_system(name, error);

	g_autofree char *usual = search_file_system(name, NULL);
	g_autoptr(GArray) candidates = candidates_in_process(name, usual, process);

	/* It may yet load the file, or start a process that does. */
	if (!candidates->len)
		return search_file_system(name, error);

	char *mapped = candidates_resolve(candidates, name, error);

	if (mapped && usual && !paths_are_same_file(mapped, usual))
		log_notice("process %d runs an older or another copy of %s, so that is traced: %s",
			   process, usual, mapped);
	return mapped;
}
