#include "debuginfo/module.h"

#include <stdlib.h>
#include <string.h>

#include "debuginfo/debug_file.h"
#include "debuginfo/kernel.h"
#include "debuginfo/names.h"
#include "debuginfo/package_names.h"
#include "lib/util/error.h"

#define MAX_GUESSES 12
#define MAX_DEPTH 12

struct modules {
	const struct kernel_layout *running; /* NULL if these are another kernel's modules */
	char *release;
	GPtrArray *trees;  /* the directories that hold modules or their debug files */
	GHashTable *paths; /* name to the path within a tree, without ".xz"; NULL until needed */
};

static const char *const suffixes[] = { "", ".xz", ".zst", ".gz", ".debug", NULL };

static void modules_add_tree(struct modules *modules, const char *top, const char *middle)
{
	g_autofree char *tree = g_build_filename(top, middle, modules->release, NULL);

	if (g_file_test(tree, G_FILE_TEST_IS_DIR))
		g_ptr_array_add(modules->trees, g_steal_pointer(&tree));
}

/* A vmlinux may be in a debug package that was unpacked anywhere, or in a build directory. */
static void modules_add_trees_near(struct modules *modules, const char *vmlinux)
{
	g_autofree char *real = realpath(vmlinux, NULL);
	g_autofree char *directory = g_path_get_dirname(real ?: vmlinux);
	g_autofree char *order = g_build_filename(directory, "modules.order", NULL);
	const char *debug = strstr(directory, "/usr/lib/debug/");
	g_autofree char *root = debug ? g_strndup(directory, debug + 1 - directory) : NULL;

	if (root && !g_str_equal(root, "/")) {
		modules_add_tree(modules, root, "lib/modules");
		modules_add_tree(modules, root, "usr/lib/modules");
		modules_add_tree(modules, root, "usr/lib/debug/lib/modules");
		modules_add_tree(modules, root, "usr/lib/debug/usr/lib/modules");
	}
	if (!root && g_file_test(order, G_FILE_TEST_EXISTS))
		g_ptr_array_add(modules->trees, g_steal_pointer(&directory));
}

struct modules *modules_new(const struct object *kernel, const struct kernel_layout *running)
{
	struct modules *modules = g_new0(struct modules, 1);
	g_auto(GStrv) directories = debuginfo_directories("");

	if (running && (!kernel || kernel_is_running(kernel, running)))
		modules->running = running;

	const char *release = kernel ? kernel->release : NULL;

	modules->release = g_strdup(modules->running ? running->release : release ?: "unknown");
	modules->trees = g_ptr_array_new_with_free_func(g_free);
	modules_add_tree(modules, "/", "lib/modules");
	if (kernel)
		modules_add_trees_near(modules, kernel->path);
	for (char **top = directories; *top; top++) {
		modules_add_tree(modules, *top, "lib/modules");
		modules_add_tree(modules, *top, "usr/lib/modules");
	}
	return modules;
}

void modules_free(struct modules *modules)
{
	if (!modules)
		return;
	g_clear_pointer(&modules->paths, g_hash_table_unref);
	g_ptr_array_unref(modules->trees);
	g_free(modules->release);
	g_free(modules);
}

/* Where ".ko" ends in the name of a module's file, or NULL. */
static const char *module_suffix_end(const char *path)
{
	const char *suffix = g_strrstr(path, ".ko");

	return suffix && g_strv_contains(suffixes, suffix + 3) ? suffix + 3 : NULL;
}

char *module_name_of(const char *name_or_file)
{
	const char *base = strrchr(name_or_file, '/');

	base = base ? base + 1 : name_or_file;
	return g_strdelimit(g_strndup(base, strcspn(base, ".")), "-", '_');
}

static void modules_note(struct modules *modules, const char *path)
{
	const char *end = module_suffix_end(path);
	g_autofree char *name = end ? module_name_of(path) : NULL;

	if (name && !g_hash_table_contains(modules->paths, name))
		g_hash_table_insert(modules->paths, g_steal_pointer(&name),
				    g_strndup(path, end - path));
}

static GStrv read_lines(const char *directory, const char *name)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autofree char *text = NULL;

	return g_strsplit(g_file_get_contents(path, &text, NULL, NULL) ? text : "", "\n", -1);
}

/* modules.dep has "PATH.ko: ...". A build's modules.order has "PATH.ko", or lately "PATH.o". */
static void modules_read_list(struct modules *modules, const char *tree, const char *list)
{
	g_auto(GStrv) lines = read_lines(tree, list);

	for (char **line = lines; *line; line++) {
		g_autoptr(GString) path = g_string_new_len(*line, (gssize)strcspn(*line, ":"));

		if (g_str_has_suffix(path->str, ".o"))
			g_string_insert_c(path, (gssize)path->len - 1, 'k');
		modules_note(modules, path->str);
	}
}

static void modules_walk(struct modules *modules, const char *tree, const char *below, int depth)
{
	g_autofree char *directory = g_build_filename(tree, below, NULL);
	g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);

	if (!listing || depth > MAX_DEPTH ||
	    (depth && g_file_test(directory, G_FILE_TEST_IS_SYMLINK)))
		return;
	for (const char *entry; (entry = g_dir_read_name(listing));) {
		g_autofree char *path = g_build_filename(below, entry, NULL);

		if (module_suffix_end(entry))
			modules_note(modules, path);
		else
			modules_walk(modules, tree, path, depth + 1);
	}
}

static GHashTable *modules_paths(struct modules *modules)
{
	if (modules->paths)
		return modules->paths;
	modules->paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	for (guint i = 0; i < modules->trees->len && !g_hash_table_size(modules->paths); i++) {
		modules_read_list(modules, modules->trees->pdata[i], "modules.dep");
		if (!g_hash_table_size(modules->paths))
			modules_read_list(modules, modules->trees->pdata[i], "modules.order");
		if (!g_hash_table_size(modules->paths))
			modules_walk(modules, modules->trees->pdata[i], "", 0);
	}
	return modules->paths;
}

static void modules_try_trees(struct modules *modules, struct debuginfo_search *search,
			      const char *name)
{
	const char *path = g_hash_table_lookup(modules_paths(modules), name);

	for (guint i = 0; path && i < modules->trees->len; i++)
		for (const char *const *suffix = suffixes; *suffix; suffix++)
			debuginfo_try(search, "%s/%s%s", (char *)modules->trees->pdata[i], path,
				      *suffix);
	debuginfo_try_build_id(search);
}

GStrv modules_loaded(const struct modules *modules)
{
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (guint i = 0; modules->running && i < modules->running->modules->len; i++) {
		const struct loaded_module *module = modules->running->modules->pdata[i];

		g_strv_builder_add(names, module->name);
	}
	return g_strv_builder_end(names);
}

bool modules_needs_loading(const struct modules *modules, const char *name)
{
	return modules->running && !kernel_layout_module(modules->running, name);
}

static const char *modules_loaded_build_id(const struct modules *modules, const char *name)
{
	const struct loaded_module *module =
		modules->running ? kernel_layout_module(modules->running, name) : NULL;

	return module ? module->build_id : "";
}

static bool modules_fail_unknown(struct modules *modules, const char *name, const char *rejected,
				 GError **error)
{
	g_autoptr(GString) advice = g_string_new(NULL);
	struct near_names near = { .wanted = name };
	GHashTableIter all;
	void *other;

	if (rejected)
		return fail(
			error,
			"no file for module %s\n  %s\n  pass the one that is loaded: --kmod FILE",
			name, rejected);
	for (guint i = 0; i < modules->trees->len; i++) {
		g_auto(GStrv) built_in = read_lines(modules->trees->pdata[i], "modules.builtin");

		for (char **path = built_in; *path; path++) {
			g_autofree char *known = module_name_of(*path);

			if (*name && g_str_equal(known, name))
				return fail(error, "%s is built into kernel %s\n  leave out --kmod",
					    name, modules->release);
		}
	}
	g_hash_table_iter_init(&all, modules_paths(modules));
	while (g_hash_table_iter_next(&all, &other, NULL))
		near_names_add(&near, other, other);
	near_names_append(&near, advice);
	return fail(error,
		    "no module %s is installed for kernel %s%s\n  pass its file: --kmod FILE", name,
		    modules->release, advice->str);
}

/* The first word of the .modinfo field that starts with `key`, or NULL. */
static char *module_info(const struct elf_file *file, const char *key)
{
	const Elf_Data *data = elf_file_data(file, ".modinfo");

	for (size_t at = 0, length; data && at < data->d_size; at += length + 1) {
		const char *start = (const char *)data->d_buf + at;
		g_autofree char *field =
			g_strndup(start, length = strnlen(start, data->d_size - at));

		if (g_str_has_prefix(field, key))
			return g_strndup(field + strlen(key), strcspn(field + strlen(key), " /"));
	}
	return NULL;
}

static struct elf_file *modules_find(struct modules *modules, const char *name, GError **error)
{
	const char *build_id = modules_loaded_build_id(modules, name);
	g_auto(DebuginfoSearch) search = { .build_id = build_id, .for_code = true };

	modules_try_trees(modules, &search, name);
	debuginfo_try_servers(&search);
	if (!search.found)
		modules_fail_unknown(modules, name, search.rejected, error);
	return g_steal_pointer(&search.found);
}

/* `file` has the code or the DWARF or both. This finds the rest, and takes over `file`. */
static struct object *modules_load(struct modules *modules, struct elf_file *file, GError **error)
{
	/* The file may be called anything, but a probe needs the name that the kernel uses. */
	g_autofree char *name = module_info(file, "name=") ?: module_name_of(file->path);
	g_autofree char *path = g_canonicalize_filename(file->path, NULL);
	g_autoptr(Object) module = object_new(OBJECT_MODULE, name, path);
	bool has_code = elf_file_has_code(file), whole = has_code && elf_file_has_dwarf(file);
	g_auto(DebuginfoSearch) search = { .build_id = file->build_id, .for_code = !has_code };

	if (!whole && *file->build_id) {
		modules_try_trees(modules, &search, name);
		debuginfo_try(&search, "%s.debug", path);
		if (g_str_has_suffix(path, ".debug"))
			debuginfo_try(&search, "%.*s", (int)(strlen(path) - strlen(".debug")),
				      path);
	}
	if (!whole && has_code)
		debuginfo_find_for_program(&search, file, module->directory);

	struct elf_file *other = whole ? file : g_steal_pointer(&search.found);

	module->loaded = modules->running && kernel_layout_module(modules->running, name);
	module->release = module_info(file, "vermagic=") ?: g_strdup(modules->release);
	if (!object_load(module, has_code ? file : other, has_code ? other : file, error))
		return NULL;
	if (!other && !has_code) {
		(void)fail(error, "%s holds only debuginfo\n  give --kmod the module itself", path);
		return NULL;
	}
	if (!other) {
		g_autofree char *advice = package_advice_for_kernel(module->release);
		g_autofree char *what = g_strconcat("module ", name, NULL);

		module->no_dwarf = debuginfo_explain(&search, what, advice, "pass --kmod FILE");
	}
	return g_steal_pointer(&module);
}

struct object *modules_open(struct modules *modules, const char *name_or_file, GError **error)
{
	bool is_file = strchr(name_or_file, '/') || module_suffix_end(name_or_file);
	g_autofree char *name = module_name_of(name_or_file);
	g_autoptr(ElfFile) file =
		is_file ? elf_file_open(name_or_file, error) : modules_find(modules, name, error);

	if (!file)
		return NULL;
	if (file->header.e_type != ET_REL) {
		(void)fail(
			error,
			"%s is not a kernel module\n  give a kernel to --vmlinux, a program to -x",
			file->path);
		return NULL;
	}
	return modules_load(modules, g_steal_pointer(&file), error);
}

bool modules_mentions(struct modules *modules, const char *name, const char *text)
{
	static const char *const sections[] = { ".strtab", ".debug_line_str", ".debug_str",
						".debug_line" };
	const char *build_id = modules_loaded_build_id(modules, name);
	g_auto(DebuginfoSearch) search = { .build_id = build_id };

	modules_try_trees(modules, &search, name);
	search.for_code = true;
	modules_try_trees(modules, &search, name);
	for (size_t i = 0; search.found && i < G_N_ELEMENTS(sections); i++) {
		const Elf_Data *data = elf_file_data(search.found, sections[i]);

		if (data && memmem(data->d_buf, data->d_size, text, strlen(text)))
			return true;
	}
	return false;
}

/* modules.symbols has "alias symbol:NAME MODULE". */
static void modules_guess_exporter(struct modules *modules, const char *symbol, GPtrArray *names)
{
	g_autofree char *start = g_strdup_printf("alias symbol:%s ", symbol);

	for (guint i = 0; i < modules->trees->len && !names->len; i++) {
		g_auto(GStrv) lines = read_lines(modules->trees->pdata[i], "modules.symbols");

		for (char **line = lines; *line; line++)
			if (g_str_has_prefix(*line, start))
				g_ptr_array_add(names, g_strdup(*line + strlen(start)));
	}
}

/* How much of a function's name, or of a path, the module's own shares. */
static size_t module_likeness(const char *name, const char *path, const char *place, bool is_path)
{
	const char *own = name;
	size_t shared = 0;

	if (is_path) {
		g_autofree char *stem = module_name_of(place);

		if (g_str_equal(stem, name))
			return SIZE_MAX;
		own = g_str_has_prefix(path, "kernel/") ? path + strlen("kernel/") : path;
	} else {
		place += strspn(place, "_");
	}
	while (own[shared] && own[shared] == place[shared])
		shared++;
	if (is_path)
		return strchr(own + shared, '/') ? 0 : shared;
	return !own[shared] ? shared + 1 : shared >= 3 ? shared : 0;
}

struct guess {
	size_t likeness;
	const char *name;
};

static int guess_compare(const void *left, const void *right)
{
	const struct guess *a = left, *b = right;

	return COMPARE(b->likeness, a->likeness) ?: strcmp(a->name, b->name);
}

GStrv modules_guess(struct modules *modules, const char *place, bool is_path)
{
	g_autoptr(GArray) guesses = array_new(struct guess);
	GPtrArray *names = g_ptr_array_new();
	GHashTableIter all;
	void *name, *path;

	if (!is_path)
		modules_guess_exporter(modules, place, names);
	g_hash_table_iter_init(&all, modules_paths(modules));
	while (g_hash_table_iter_next(&all, &name, &path))
		(void)array_add(struct guess, guesses, module_likeness(name, path, place, is_path),
				name);
	g_array_sort(guesses, guess_compare);
	array_each (struct guess, guess, guesses)
		if (guess->likeness && names->len < MAX_GUESSES)
			g_ptr_array_add(names, g_strdup(guess->name));
	g_ptr_array_add(names, NULL);
	return (GStrv)g_ptr_array_free(names, FALSE);
}

char *modules_owner_of(const struct modules *modules, const char *symbol)
{
	g_autofree char *wanted = g_strdup_printf(" %s\t[", symbol);
	const struct kernel_layout *running = modules->running;
	g_autofree char *text = running && running->read_symbols ? running->read_symbols() : NULL;
	const char *found = text ? strstr(text, wanted) : NULL;

	return found ? g_strndup(found + strlen(wanted), strcspn(found + strlen(wanted), "]"))
		     : NULL;
}
