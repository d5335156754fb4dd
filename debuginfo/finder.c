#include "debuginfo/finder.h"

#include <string.h>

#include "debuginfo/index.h"
#include "debuginfo/kernel.h"
#include "debuginfo/lookup.h"
#include "debuginfo/module.h"
#include "debuginfo/object_private.h"
#include "debuginfo/program.h"
#include "debuginfo/program_search.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/progress.h"

struct finder {
	struct finder_options options;
	GPtrArray *objects;   /* all that are open */
	GHashTable *programs; /* by what -x said, and by path */
	GHashTable *kmods;    /* by what --kmod said, and by name */
	struct object *kernel;
	struct modules *modules;
	GHashTable *warned; /* objects */
};

struct finder *finder_new(const struct finder_options *options)
{
	struct finder *finder = g_new0(struct finder, 1);

	finder->options = *options;
	finder->objects = g_ptr_array_new_with_free_func((GDestroyNotify)object_free);
	finder->programs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	finder->kmods = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	finder->warned = g_hash_table_new(NULL, NULL);
	return finder;
}

void finder_free(struct finder *finder)
{
	if (!finder)
		return;
	modules_free(finder->modules);
	g_hash_table_unref(finder->warned);
	g_hash_table_unref(finder->kmods);
	g_hash_table_unref(finder->programs);
	g_ptr_array_unref(finder->objects);
	g_free(finder);
}

static struct object *finder_keep(struct finder *finder, struct object *object)
{
	if (object)
		g_ptr_array_add(finder->objects, object);
	return object;
}

static struct object *finder_program(struct finder *finder, const char *name, GError **error)
{
	struct object *object = g_hash_table_lookup(finder->programs, name);
	g_autofree char *path =
		object ? NULL : program_search(name, finder->options.process, error);

	if (!path)
		return object;
	object = g_hash_table_lookup(finder->programs, path)
			 ?: finder_keep(finder, program_open(path, error));
	if (object) {
		g_hash_table_insert(finder->programs, g_strdup(name), object);
		g_hash_table_insert(finder->programs, g_steal_pointer(&path), object);
	}
	return object;
}

struct object *finder_object(struct finder *finder, const char *program, GError **error)
{
	if (program)
		return finder_program(finder, program, error);
	if (!finder->kernel)
		finder->kernel = finder_keep(
			finder, kernel_open(finder->options.vmlinux, finder->options.running,
					    finder->options.read_memory, error));
	return finder->kernel;
}

const struct kernel_layout *finder_running_kernel(const struct finder *finder)
{
	return finder->options.running;
}

static struct modules *finder_modules(struct finder *finder)
{
	if (!finder->modules)
		finder->modules =
			modules_new(finder_object(finder, NULL, NULL), finder->options.running);
	return finder->modules;
}

struct object *finder_module(struct finder *finder, const char *name, GError **error)
{
	struct object *module = g_hash_table_lookup(finder->kmods, name);

	if (module)
		return module;
	if (finder->options.vmlinux && !finder_object(finder, NULL, error))
		return NULL;
	module = finder_keep(finder, modules_open(finder_modules(finder), name, error));
	if (!module)
		return NULL;

	/* One module given both by name and by file must not get two sets of probes. */
	struct object *same = g_hash_table_lookup(finder->kmods, module->name);

	if (same && g_str_equal(same->build_id, module->build_id))
		module = same;
	g_hash_table_insert(finder->kmods, g_strdup(name), module);
	g_hash_table_insert(finder->kmods, g_strdup(module->name), module);
	return module;
}

/* The objects that the user named, or the kernel. */
static GPtrArray *finder_named_objects(struct finder *finder, const char *program, GError **error)
{
	g_autoptr(GPtrArray) objects = g_ptr_array_new();
	const GPtrArray *kmods = program ? NULL : finder->options.kmods;
	bool optional = kmods && !finder->options.vmlinux;
	struct object *first = finder_object(finder, program, optional ? NULL : error);

	if (first)
		g_ptr_array_add(objects, first);
	else if (!optional)
		return NULL;
	for (guint i = 0; kmods && i < kmods->len; i++) {
		struct object *module = finder_module(finder, kmods->pdata[i], error);

		if (!module)
			return NULL;
		if (!g_ptr_array_find(objects, module, NULL))
			g_ptr_array_add(objects, module);
	}
	return g_steal_pointer(&objects);
}

/* The longest piece of the place that any match must spell out. A path may be stored in parts. */
static char *spec_literal(const struct spec *spec)
{
	const char *best = "";
	size_t longest = 0;

	for (const char *at = spec->place; *at;) {
		size_t length = strcspn(at, "*?[/");

		/* The last part of a path says the most, unless it is just a suffix. */
		if (length > longest || (spec->kind == SPEC_PATH && length > 2)) {
			best = at;
			longest = length;
		}
		at += length;
		at += *at == '[' ? strcspn(at, "]") : 0;
		at += !!*at;
	}
	return g_strndup(best, longest);
}

static struct object *finder_module_if_it_mentions(struct finder *finder, const char *name,
						   const struct spec *spec)
{
	g_autofree char *literal = spec_literal(spec);

	if (!modules_mentions(finder_modules(finder), name, literal))
		return NULL;
	return finder_module(finder, name, NULL);
}

/* Adds the loaded modules that may have what the SPEC names. */
static void finder_add_loaded(struct finder *finder, const struct spec *spec, GPtrArray *searched)
{
	g_auto(GStrv) loaded = modules_loaded(finder_modules(finder));
	g_auto(Progress) progress = progress_begin("searching modules", g_strv_length(loaded));

	for (char **name = loaded; *name; name++) {
		struct object *module =
			g_hash_table_lookup(finder->kmods, *name)
				?: finder_module_if_it_mentions(finder, *name, spec);

		if (module && !g_ptr_array_find(searched, module, NULL))
			g_ptr_array_add(searched, module);
		progress_update(&progress, name - loaded);
	}
}

/* An exact name that the kernel has is not looked for in every module: that would be slow. */
static bool spec_reaches_modules(const struct spec *spec, const GArray *matches)
{
	if (spec->program || spec->module || spec->kind == SPEC_ADDRESS)
		return false;
	return !matches->len || spec_is_glob(spec->place) ||
	       (spec->kind == SPEC_PATH && !spec_has_source_suffix(spec->place));
}

static bool finder_explain_modules(struct finder *finder, const struct spec *spec, GString *out)
{
	struct modules *modules = finder_modules(finder);
	g_auto(GStrv) guesses = modules_guess(modules, spec->place, spec->kind == SPEC_PATH);
	g_autoptr(GArray) matches = array_new(struct match);

	for (char **name = guesses; *name; name++) {
		struct object *module = finder_module_if_it_mentions(finder, *name, spec);

		if (!module || !lookup_matches(module, spec, matches))
			continue;
		g_string_printf(out, "%s is in module %s", spec->place, *name);
		if (modules_needs_loading(modules, *name))
			g_string_append_printf(
				out, ", which is not loaded\n  load it with: modprobe %s", *name);
		else
			g_string_append_printf(out, "\n  add --kmod %s", *name);
		return true;
	}

	g_autofree char *owner = spec->file ? NULL : modules_owner_of(modules, spec->place);

	if (owner)
		g_string_printf(
			out, "%s is in module %s, whose file was not found\n  pass it: --kmod FILE",
			spec->place, owner);
	return owner;
}

static const char *object_problem(struct object *object)
{
	struct index *index = object->index;

	return index_string(index, index_header(index)->problem);
}

static void explain_near_names(const GPtrArray *searched, const struct spec *spec, GString *out)
{
	g_autofree char *wanted =
		spec->kind == SPEC_PATH ? g_path_get_basename(spec->place) : name_key(spec->place);
	struct near_names near = { .wanted = wanted };

	for (guint i = 0; i < searched->len; i++)
		if (lookup_explain(searched->pdata[i], spec, out))
			return;
	for (guint i = 0; i < searched->len; i++)
		lookup_near_names(searched->pdata[i], spec, &near);
	if (near_names_append(&near, out) || !((struct object *)searched->pdata[0])->dwarf)
		return;
	if (spec->kind == SPEC_FUNCTION)
		g_string_append(
			out,
			"\n  it may be a macro, or never used; `linetrace list --functions` has the names");
	else
		g_string_append(
			out,
			"\n  a path matches by its last whole components, and its files must have code");
}

const char *finder_why_no_dwarf(struct object *object)
{
	if (object->kind == OBJECT_USER && !object->dwarf && !object->no_dwarf)
		object->no_dwarf = program_explain_no_dwarf(object);
	return object->no_dwarf;
}

static char *finder_explain(struct finder *finder, const struct spec *spec,
			    const GPtrArray *searched)
{
	const struct object *first = searched->pdata[0];
	GString *out = g_string_new(NULL);

	g_string_printf(out, "no %s %s%s%s",
			spec->kind == SPEC_FUNCTION ? "function"
			: spec->kind == SPEC_PATH   ? "code from"
						    : "function at",
			spec->place, spec->file ? "@" : "", spec->file ?: "");
	g_string_append_printf(out, " in %s", spec->program ? first->path : "the kernel");
	for (guint i = 0; !spec->program && finder->options.kmods && i < finder->options.kmods->len;
	     i++)
		g_string_append_printf(out, " or %s", (char *)finder->options.kmods->pdata[i]);
	if (!spec->program && spec->kind != SPEC_ADDRESS &&
	    finder_explain_modules(finder, spec, out))
		return g_string_free(out, FALSE);
	if (spec->kind == SPEC_ADDRESS)
		g_string_append(out, "\n  give a link-time address, as nm prints it");
	else
		explain_near_names(searched, spec, out);
	for (guint i = 0; i < searched->len; i++) {
		struct object *object = searched->pdata[i];
		const char *problem = finder_why_no_dwarf(object) ?: object_problem(object);

		if (*problem)
			g_string_append_printf(out, "\n  %s", problem);
	}
	return g_string_free(out, FALSE);
}

static void finder_fail(struct finder *finder, const struct spec *spec, const GPtrArray *searched,
			GError **error)
{
	g_autofree char *explanation = finder_explain(finder, spec, searched);

	(void)fail(error, "%s", explanation);
}

/* A match is whole only if all the DWARF was read. */
static void finder_warn(struct finder *finder, const GPtrArray *searched)
{
	for (guint i = 0; i < searched->len; i++) {
		struct object *object = searched->pdata[i];

		if (*object_problem(object) && g_hash_table_add(finder->warned, object))
			log_notice("%s\n  copies of functions in that part are not seen",
				   object_problem(object));
	}
}

GArray *finder_match(struct finder *finder, const struct spec *spec, GError **error)
{
	g_autoptr(GPtrArray) searched = finder_named_objects(finder, spec->program, error);
	g_autoptr(GArray) matches = array_new(struct match);

	if (!searched)
		return NULL;

	guint named = searched->len;

	for (guint i = 0; i < named; i++) {
		struct object *object = searched->pdata[i];

		if (!spec->module || g_str_equal(spec->module, object->name))
			lookup_matches(object, spec, matches);
	}
	if (spec_reaches_modules(spec, matches))
		finder_add_loaded(finder, spec, searched);
	for (guint i = named; i < searched->len; i++)
		lookup_matches(searched->pdata[i], spec, matches);
	if (!matches->len) {
		finder_fail(finder, spec, searched, error);
		return NULL;
	}
	finder_warn(finder, searched);
	return g_steal_pointer(&matches);
}

static int function_name_compare(const void *left, const void *right)
{
	const struct function_name *a = left, *b = right;

	return strcmp(a->name, b->name) ?: strcmp(a->object->name, b->object->name) ?:
	       strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static GArray *function_names_settle(GArray *names)
{
	struct function_name *rows = (struct function_name *)names->data;
	guint kept = 0;

	g_array_sort(names, function_name_compare);
	for (guint i = 0; i < names->len; i++)
		if (kept && !function_name_compare(&rows[kept - 1], &rows[i]))
			rows[kept - 1].inlined_only &= rows[i].inlined_only;
		else
			rows[kept++] = rows[i];
	return g_array_set_size(names, kept);
}

GArray *finder_functions(struct finder *finder, const char *program, const char *glob,
			 GError **error)
{
	const struct spec spec = { .program = (char *)program, .place = (char *)glob };
	g_autoptr(GPtrArray) objects = finder_named_objects(finder, program, error);
	g_autoptr(GArray) names = array_new(struct function_name);
	bool only_modules = !program && finder->options.kmods;

	if (!objects)
		return NULL;
	if (!program && !only_modules)
		finder_add_loaded(finder, &spec, objects);
	for (guint i = 0; i < objects->len; i++) {
		struct object *object = objects->pdata[i];

		if (!only_modules || object->kind == OBJECT_MODULE)
			lookup_functions(object, glob, names);
	}
	if (!names->len) {
		finder_fail(finder, &spec, objects, error);
		return NULL;
	}
	finder_warn(finder, objects);
	return function_names_settle(g_steal_pointer(&names));
}
