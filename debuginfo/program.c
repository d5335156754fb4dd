#include "debuginfo/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/package_names.h"
#include "debuginfo/process_maps.h"
#include "lib/util/error.h"
#include "lib/util/inode.h"

#define MAX_LINKS 40

/* The length of "/proc/PID/LEAF" at the start of `path`, or 0. */
static size_t process_prefix(const char *path, const char *leaf)
{
	if (!g_str_has_prefix(path, "/proc/"))
		return 0;

	const char *pid = path + strlen("/proc/"), *rest = pid + strspn(pid, G_CSET_DIGITS);

	if (rest == pid || !g_str_has_prefix(rest, leaf))
		return 0;
	rest += strlen(leaf);
	return !*rest || *rest == '/' ? rest - path : 0;
}

/*
 * realpath() for a file under another process's root. The real one would read the root as "/",
 * and so give our own file of that name, as would the kernel on meeting an absolute link.
 */
static char *resolve_in_root(const char *path, size_t root)
{
	g_autoptr(GString) done = g_string_new_len(path, (gssize)root);
	g_autoptr(GString) left = g_string_new(path + root);

	for (int links = 0; left->len && links < MAX_LINKS;) {
		size_t length = strcspn(left->str, "/"), before = done->len;
		g_autofree char *part = g_strndup(left->str, length);

		g_string_erase(left, 0, (gssize)MIN(length + 1, left->len));
		if (g_str_equal(part, ".."))
			g_string_truncate(done,
					  MAX(root, (size_t)(strrchr(done->str, '/') - done->str)));
		if (!*part || g_str_equal(part, ".") || g_str_equal(part, ".."))
			continue;
		g_string_append_printf(done, "/%s", part);

		g_autofree char *target = g_file_read_link(done->str, NULL);

		if (target) {
			links++;
			g_string_truncate(done, *target == '/' ? root : before);
			g_string_prepend(g_string_prepend_c(left, '/'), target);
		}
	}
	errno = ELOOP;
	return left->len ? NULL : g_strdup(done->str);
}

/* The length of "/proc/PID" if `path` is the kernel's link to a file that the process maps, or 0.
 */
static size_t mapped_file_prefix(const char *path)
{
	if (!process_prefix(path, "/exe") && !process_prefix(path, "/map_files"))
		return 0;
	return process_prefix(path, "");
}

/* The file may be in another namespace, or deleted: use a better name only if it has one. */
static char *resolve_mapped_file(const char *path)
{
	g_autofree char *target = g_file_read_link(path, NULL);
	g_autofree char *process = g_strndup(path, mapped_file_prefix(path));
	g_autofree char *inside = g_strconcat(process, "/root", target, NULL);

	if (target && paths_are_same_file(path, target))
		return g_steal_pointer(&target);
	return g_strdup(paths_are_same_file(path, inside) ? inside : path);
}

/* Where the file is, or for such a link where it was, as a path that we can use. */
static char *program_place(const char *path)
{
	g_autofree char *target = mapped_file_prefix(path) ? g_file_read_link(path, NULL) : NULL;

	if (!target)
		return g_strdup(path);

	g_autofree char *process = g_strndup(path, mapped_file_prefix(path));
	g_autofree char *root = g_strconcat(process, "/root", NULL);

	if (g_str_has_suffix(target, PROC_DELETED))
		target[strlen(target) - strlen(PROC_DELETED)] = '\0';
	return g_strconcat(paths_are_same_file(root, "/") ? "" : root, target, NULL);
}

char *program_resolve(const char *path, GError **error)
{
	size_t root = process_prefix(path, "/root");
	char *real = root			? resolve_in_root(path, root)
		     : mapped_file_prefix(path) ? resolve_mapped_file(path)
						: realpath(path, NULL);

	if (!real)
		(void)fail(error, "cannot open %s: %s", path, g_strerror(errno));
	return real;
}

static bool program_check(const struct elf_file *file, GError **error)
{
	if (file->image)
		return fail(error, "%s is compressed, so it is not the file that runs", file->path);
	if (file->header.e_type == ET_REL)
		return fail(error, "%s is not linked\n  %s", file->path,
			    elf_file_section(file, ".modinfo")
				    ? "it is a kernel module: give it to --kmod"
				    : "name the program or library that it is part of");
	if (file->header.e_type != ET_EXEC && file->header.e_type != ET_DYN)
		return fail(error, "%s is %s", file->path,
			    file->header.e_type == ET_CORE ? "a core dump, not a program"
							   : "neither a program nor a library");
	if (elf_file_section(file, "__ksymtab_strings"))
		return fail(error, "%s is a kernel\n  give it to --vmlinux", file->path);
	if (!elf_file_has_code(file))
		return fail(error, "%s holds only debuginfo\n  name the program that it belongs to",
			    file->path);
	return true;
}

struct object *program_open(const char *path, GError **error)
{
	g_autoptr(ElfFile) file = elf_file_open(path, error);

	if (!file || !program_check(file, error))
		return NULL;

	g_autofree char *place = program_place(path);
	g_autofree char *name = g_path_get_basename(place);
	g_autofree char *root = g_strndup(place, process_prefix(place, "/root"));
	g_autoptr(Object) object = object_new(OBJECT_USER, name, path);

	g_free(object->directory);
	object->directory = g_path_get_dirname(place);
	file_access_free(object->access);
	object->access = file_access_new(root);
	file_access_add_user(object->access, file->owner);

	g_auto(DebuginfoSearch) search = { .build_id = file->build_id, .access = object->access };

	if (!elf_file_has_dwarf(file))
		debuginfo_find_for_program(&search, file, object->directory);

	struct elf_file *debug = elf_file_has_dwarf(file) ? file : g_steal_pointer(&search.found);

	if (!object_load(object, g_steal_pointer(&file), debug, error))
		return NULL;
	object->private->rejected = g_steal_pointer(&search.rejected);
	return g_steal_pointer(&object);
}

char *program_explain_no_dwarf(const struct object *program)
{
	struct debuginfo_search search = { .rejected = program->private->rejected };
	g_autofree char *advice = package_advice_for_program(program->path);

	return debuginfo_explain(&search, program->path, advice, "set DEBUGINFOD_URLS");
}
