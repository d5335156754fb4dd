#include "debuginfo/debug_file.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/path.h"
#include "lib/util/progress.h"

#define DEBUG_DIRECTORY "/usr/lib/debug"

void debuginfo_search_clear(struct debuginfo_search *search)
{
	g_clear_pointer(&search->found, elf_file_free);
	g_clear_pointer(&search->rejected, g_free);
}

static void search_reject(struct debuginfo_search *search, char *reason)
{
	if (search->rejected)
		g_free(reason);
	else
		search->rejected = reason;
}

static const char *search_root(const struct debuginfo_search *search)
{
	return search->access ? file_access_root(search->access) : "";
}

/* Our own user chose these directories, so the program's owner need not be able to read them. */
static bool path_is_in_debug_directory(const char *path)
{
	g_auto(GStrv) directories = debuginfo_directories("");

	for (char **top = directories; *top; top++)
		if (g_str_has_prefix(path, *top) && path[strlen(*top)] == '/' &&
		    !strstr(path + strlen(*top), "/../"))
			return true;
	return false;
}

/* NULL with no error if there is no such file. */
static struct elf_file *candidate_open(const struct file_access *access, const char *path,
				       GError **error)
{
	g_autofree char *refusal = NULL;

	if (!access || path_is_in_debug_directory(path))
		return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? elf_file_open(path, error)
								 : NULL;

	int fd = file_access_open(access, NULL, path, &refusal);

	if (fd >= 0)
		return elf_file_open_fd(fd, path, error);
	if (refusal || (errno == EACCES && g_file_test(path, G_FILE_TEST_IS_REGULAR)))
		(void)fail(error, "cannot read %s: %s", path, refusal ?: g_strerror(EACCES));
	return NULL;
}

static void search_try_path(struct debuginfo_search *search, const struct file_access *access,
			    const char *path)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(ElfFile) file = candidate_open(access, path, &error);

	if (!file && !error)
		return;
	if (!file)
		search_reject(search, g_strndup(error->message, strcspn(error->message, "\n")));
	else if (*search->build_id && !g_str_equal(file->build_id, search->build_id))
		search_reject(
			search,
			g_strdup_printf("%s is from another build: its build id is %s, not %s",
					path, *file->build_id ? file->build_id : "missing",
					search->build_id));
	else if (search->for_code ? elf_file_has_code(file) : elf_file_has_dwarf(file))
		search->found = g_steal_pointer(&file);
}

void debuginfo_try(struct debuginfo_search *search, const char *format, ...)
{
	va_list arguments;

	if (search->found)
		return;
	va_start(arguments, format);
	g_autofree char *path = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	search_try_path(search, search->access, path);
}

GStrv debuginfo_directories(const char *root)
{
	g_autoptr(GStrvBuilder) all = g_strv_builder_new();
	g_auto(GStrv) extra = g_strsplit(g_getenv("LINETRACE_DEBUG_PATH") ?: "", ":", -1);
	g_autofree char *inside = g_strconcat(root, DEBUG_DIRECTORY, NULL);

	for (char **directory = extra; *directory; directory++)
		if (**directory)
			g_strv_builder_add(all, *directory);
	g_strv_builder_add(all, inside);
	if (*root)
		g_strv_builder_add(all, DEBUG_DIRECTORY);
	return g_strv_builder_end(all);
}

void debuginfo_try_build_id(struct debuginfo_search *search)
{
	g_auto(GStrv) directories = debuginfo_directories(search_root(search));
	const char *id = search->build_id;

	for (char **directory = directories; *id && *directory; directory++) {
		debuginfo_try(search, "%s/.build-id/%.2s/%s.debug", *directory, id, id + 2);
		debuginfo_try(search, "%s/.build-id/%.2s/%s", *directory, id, id + 2);
	}
}

/*
 * elfutils' client. Like libdw we load it only when it is needed, as it brings in some thirty
 * libraries. libdw's own way to it fetches no source and shows no progress.
 */
static struct {
	void *library, *client;
	struct progress progress;
	bool forbidden;
} servers;

void debuginfo_allow_servers(bool allowed)
{
	servers.forbidden = !allowed;
}

static int servers_report(void *client G_GNUC_UNUSED, long done, long total)
{
	if (total > 0) {
		servers.progress.total = total;
		progress_update(&servers.progress, done);
	}
	return 0;
}

static bool servers_connect(void)
{
	static bool tried;

	if (servers.forbidden)
		return false;
	if (tried || !*(g_getenv("DEBUGINFOD_URLS") ?: ""))
		return servers.client;
	tried = true;
	servers.library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
	if (!servers.library) {
		log_notice("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 is not installed");
		return false;
	}

	void *(*begin)(void) = dlsym(servers.library, "debuginfod_begin");
	void (*watch)(void *, int (*)(void *, long, long)) =
		dlsym(servers.library, "debuginfod_set_progressfn");

	servers.client = begin();
	if (servers.client)
		watch(servers.client, servers_report);
	return servers.client;
}

void debuginfo_try_servers(struct debuginfo_search *search)
{
	g_autofree char *path = NULL;

	if (search->found || !*search->build_id || !servers_connect())
		return;

	int (*find)(void *, const char *, int, char **) =
		dlsym(servers.library, search->for_code ? "debuginfod_find_executable"
							: "debuginfod_find_debuginfo");

	servers.progress = progress_begin("downloading debuginfo", 1);

	int fd = find(servers.client, search->build_id, 0, &path);

	progress_end(&servers.progress);
	if (fd < 0) {
		search_reject(search,
			      g_strdup_printf("debuginfod gave nothing: %s", g_strerror(-fd)));
		return;
	}
	close(fd);
	search_try_path(search, NULL, path);
}

char *debuginfo_fetch_source(const char *build_id, const char *path)
{
	char *fetched = NULL;

	if (!*build_id || *path != '/' || !servers_connect())
		return NULL;

	int (*find)(void *, const char *, int, const char *, char **) =
		dlsym(servers.library, "debuginfod_find_source");

	servers.progress = progress_begin("downloading source", 1);

	int fd = find(servers.client, build_id, 0, path, &fetched);

	progress_end(&servers.progress);
	if (fd < 0)
		return NULL;
	close(fd);
	return fetched;
}

/* Without a build id, only the link's checksum ties the two files together. */
static void search_check_sum(struct debuginfo_search *search, uint32_t wanted)
{
	size_t size = 0;

	if (!search->found || *search->build_id)
		return;

	const void *image = elf_rawfile(search->found->elf, &size);

	if (crc32_z(0, image, size) == wanted)
		return;
	search_reject(search, g_strdup_printf("%s is from another build: its checksum differs",
					      search->found->path));
	g_clear_pointer(&search->found, elf_file_free);
}

static void search_try_link(struct debuginfo_search *search, const struct elf_file *program,
			    const char *directory)
{
	const char *root = search_root(search);
	GElf_Word sum;
	const char *link = dwelf_elf_gnu_debuglink(program->elf, &sum);

	if (search->found || !link)
		return;

	g_auto(GStrv) directories = debuginfo_directories(root);
	g_autoptr(GPtrArray) places = g_ptr_array_new_with_free_func(g_free);
	const char *inside =
		g_str_has_prefix(directory, root) ? directory + strlen(root) : directory;

	g_ptr_array_add(places, g_strdup(directory));
	g_ptr_array_add(places, g_build_filename(directory, ".debug", NULL));
	for (char **top = directories; *top; top++) {
		g_ptr_array_add(places, g_build_filename(*top, inside, NULL));
		g_ptr_array_add(places, g_strdup(*top));
	}
	for (guint i = 0; i < places->len && !search->found; i++) {
		debuginfo_try(search, "%s/%s", (char *)places->pdata[i], link);
		search_check_sum(search, sum);
	}
}

void debuginfo_find_for_program(struct debuginfo_search *search, const struct elf_file *program,
				const char *directory)
{
	debuginfo_try_build_id(search);
	search_try_link(search, program, directory);
	if (*search->build_id)
		debuginfo_try(search, "%s.debug", program->path);
	debuginfo_try_servers(search);
}

static void search_try_shared(struct debuginfo_search *search, const struct object *object,
			      const char *name)
{
	const char *root = search_root(search);
	g_autofree char *real = *root ? NULL : realpath(object->private->debug->path, NULL);
	bool separate = object->private->debug != object->private->code;
	g_autofree char *directory =
		real || separate ? g_path_get_dirname(real ?: object->private->debug->path)
				 : g_strdup(object->directory);
	g_autofree char *base = g_path_get_basename(name);
	g_auto(GStrv) directories = debuginfo_directories(root);
	const char *below = path_below(name, DEBUG_DIRECTORY);

	debuginfo_try(search, "%s/%s", *name == '/' ? root : directory, name);
	debuginfo_try(search, "%s/%s", directory, base);
	for (char **top = directories; below && *top; top++)
		debuginfo_try(search, "%s/%s", *top, below);
	debuginfo_try_build_id(search);
	debuginfo_try_servers(search);
}

bool debuginfo_attach_shared(struct object *object, GError **error)
{
	struct object_private *private = object->private;
	const char *name;
	const void *id;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(object->dwarf, &name, &id);

	if (size <= 0)
		return !elf_file_section(private->debug, ".debug_sup") ||
		       fail(error, "the DWARF of %s is split by `dwz -5`, which is not read",
			    object->name);

	g_autofree char *build_id = build_id_format(id, size);
	g_auto(DebuginfoSearch)
		search = { .build_id = build_id, .for_code = true, .access = object->access };

	/* It may hold only strings, so any file of that build will do. */
	search_try_shared(&search, object, name);
	private->shared = g_steal_pointer(&search.found);
	private->shared_dwarf =
		private->shared ? dwarf_begin_elf(private->shared->elf, DWARF_C_READ, NULL) : NULL;
	if (!private->shared_dwarf)
		return fail(error, "the DWARF of %s needs %s, which dwz split off\n  %s",
			    object->name, name,
			    search.rejected ?: "put it there, or beside the debug file");
	file_access_add_user(object->access, private->shared->owner);
	dwarf_setalt(object->dwarf, private->shared_dwarf);
	return true;
}

char *debuginfo_explain(const struct debuginfo_search *search, const char *what, const char *advice,
			const char *otherwise)
{
	return g_strdup_printf("no debuginfo for %s%s%s\n  %s, or %s", what,
			       search->rejected ? "\n  " : "", search->rejected ?: "", advice,
			       otherwise);
}
