#include "debuginfo/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/package_names.h"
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

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && inode_is_same(&first, &second);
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

	if (target && same_file(path, target))
		return g_steal_pointer(&target);
	return g_strdup(same_file(path, inside) ? inside : path);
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
	return g_strconcat(same_file(root, "/") ? "" : root, target, NULL);
}

static char *resolve(const char *path, GError **error)
{
	size_t root = process_prefix(path, "/root");
	char *real = root			? resolve_in_root(path, root)
		     : mapped_file_prefix(path) ? resolve_mapped_file(path)
						: realpath(path, NULL);

	if (!real)
		(void)fail(error, "cannot open %s: %s", path, g_strerror(errno));
	return real;
}

/*
 * "libc" names libc.so.6 and libc-2.31.so. libc.so is a linker script, and other ELF classes exist.
 */
static bool library_fits(const char *name, const char *path)
{
	const char *base = strrchr(path, '/');

	if (!base || !g_str_has_prefix(base + 1, name))
		return false;

	const char *rest = base + 1 + strlen(name);
	bool versioned = (*rest == '-' || *rest == '.') && g_ascii_isdigit(rest[1]);

	if (!strstr(base, ".so") || (*rest && !versioned && !g_str_has_prefix(rest, ".so")))
		return false;

	g_autoptr(ElfFile) file = elf_file_open(path, NULL);

	return file && file->header.e_ident[EI_CLASS] == ELFCLASS64;
}

static char *library_in_directory(const char *name, const char *directory)
{
	g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);
	char *best = NULL;

	for (const char *entry; listing && (entry = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(directory, entry, NULL);

		if ((!best || strverscmp(path, best) > 0) && library_fits(name, path)) {
			g_free(best);
			best = g_steal_pointer(&path);
		}
	}
	return best;
}

/* ldconfig prints "\tlibc.so.6 (libc6,x86-64) => /lib/x86_64-linux-gnu/libc.so.6". */
static char *library_in_loader_cache(const char *name)
{
	const char *argv[] = { "/sbin/ldconfig", "-p", NULL };
	g_autofree char *out = NULL;

	if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &out,
			  NULL, NULL, NULL))
		return NULL;

	g_auto(GStrv) lines = g_strsplit(out, "\n", -1);

	for (char **line = lines; *line; line++) {
		const char *path = strstr(*line, " => ");

		if (path && library_fits(name, path + 4))
			return g_strdup(path + 4);
	}
	return NULL;
}

static char *library_locate(const char *name)
{
	g_auto(GStrv) directories = g_strsplit(g_getenv("LD_LIBRARY_PATH") ?: "", ":", -1);
	char *found = NULL;

	for (char **directory = directories; *directory && !found; directory++)
		found = library_in_directory(name, *directory);
	return found ?: library_in_loader_cache(name);
}

char *program_locate(const char *name, GError **error)
{
	if (strchr(name, '/'))
		return resolve(name, error);

	g_autofree char *found = g_find_program_in_path(name);

	if (!found && g_file_test(name, G_FILE_TEST_IS_REGULAR))
		found = g_strdup(name);
	if (!found && *name)
		found = library_locate(name);
	if (found)
		return resolve(found, error);
	(void)fail(
		error,
		"no program or library '%s' is on PATH, in this directory or known to the loader\n"
		"  give -x its path",
		name);
	return NULL;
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
