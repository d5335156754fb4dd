#include "preprocess/plan.h"

#include <dwarf.h>
#include <unistd.h>

#include "debuginfo/lookup.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/progress.h"
#include "preprocess/derived_specs.h"
#include "preprocess/function_plan.h"
#include "preprocess/removed_functions.h"

struct planner {
	const struct plan_options *options;
	struct finder *finder;
	struct sources *sources;
	struct map *map;
	GPtrArray *targets; /* in the order they were found */
	GHashTable *targets_by_function;
	struct function_loader *loader;
	GPtrArray *file_selections; /* for each SPEC */
	struct outcome *outcomes;
	struct parsed_functions *parsed;
	struct folding *folding;
	struct fetch_requests *requests;
	struct derived_specs *derived;
};

static void target_free(struct target *target)
{
	g_array_unref(target->selections);
	g_free(target);
}

/* NULL if the function has no code. */
static struct target *target_of(struct planner *planner, const struct match *match)
{
	struct machine_function *function = function_loader_read(planner->loader, match);
	struct target *target = g_hash_table_lookup(planner->targets_by_function, function);

	if (target || !function)
		return target;
	target = g_new(struct target, 1);
	*target = (struct target){ .match = *match,
				   .function = function,
				   .debuginfo = function->debuginfo,
				   .selections = array_new(struct selection) };
	g_hash_table_insert(planner->targets_by_function, function, target);
	g_ptr_array_add(planner->targets, target);
	return target;
}

static void target_select(struct target *target, const struct match *match, const struct spec *spec,
			  uint32_t request, struct file_selections *files)
{
	uint32_t scope =
		match->symbol ? 0 : function_info_find_scope(target->debuginfo, &match->scope);
	struct selection selection = selection_make(target->debuginfo, spec, request, scope, files);

	if (scope == MAP_NONE)
		return;
	array_each (struct selection, other, target->selections)
		if (other->request == request && other->scope == selection.scope)
			return;
	if (selection_is_used(&selection, target->debuginfo))
		g_array_append_val(target->selections, selection);
}

static const char *why_no_lines(struct object *object)
{
	return finder_why_no_dwarf(object) ?: "its debuginfo does not describe it";
}

static bool match_is_excluded(const struct planner *planner, struct match *match)
{
	const struct source_filter *filter = &planner->options->filter;

	return filter->excludes &&
	       source_filter_excludes_function(
		       filter, match->symbol ? match->symbol->name
					     : finder_function_name(match->object, &match->scope));
}

/* `./` starts from the current directory, and any other from the top of the project. */
static void spec_confine(struct planner *planner, struct spec *spec)
{
	struct object *program = spec->program && spec->kind != SPEC_ADDRESS
					 ? finder_object(planner->finder, spec->program, NULL)
					 : NULL;

	if (program)
		lookup_settle_kind(program, spec);
	if (!program || spec->kind != SPEC_PATH)
		return;

	g_autofree char *project = g_str_has_prefix(spec->place, "./") ? getcwd(NULL, 0) : g_strdup(planner->options->filter.root) ?: source_default_root();

	lookup_confine_directory(program, spec, project ?: "");
}

static struct plan_progress planner_progress(const struct planner *planner)
{
	return (struct plan_progress){ .options = planner->options,
				       .finder = planner->finder,
				       .loader = planner->loader,
				       .targets = planner->targets };
}

static bool spec_select(struct planner *planner, const struct spec *spec, GError **error)
{
	uint32_t request = map_add(request, planner->map, map_intern(planner->map, spec->text),
				   map_intern(planner->map, spec->filter));
	struct plan_progress progress = planner_progress(planner);
	g_autoptr(GArray) matches =
		spec->derived ? derived_specs_match(planner->derived, request, &progress, error)
			      : finder_match(planner->finder, spec, error);
	struct file_selections *files =
		file_selections_new(&planner->options->filter, planner->options->patch_margin);
	const struct function_info *lineless = NULL;

	g_ptr_array_add(planner->file_selections, files);
	if (!matches)
		return false;
	array_each (struct match, match, matches) {
		struct target *target =
			match_is_excluded(planner, match) ? NULL : target_of(planner, match);

		if (!target)
			continue;
		if (!target->debuginfo->rows->len)
			lineless = target->debuginfo;
		target_select(target, match, spec, request, files);
	}
	if (!lineless || spec->kind != SPEC_FUNCTION || spec->returns || spec->derived)
		return true;
	if (!spec->has_lines)
		log_notice("%s has no lines, so only its entry is traced: %s", lineless->symbol,
			   why_no_lines(lineless->object));
	else if (spec->last_line > 0 && matches->len == 1)
		return fail(error, "%s has no lines: %s", lineless->symbol,
			    why_no_lines(lineless->object));
	return true;
}

static bool patch_fits(const struct patch *patch, const GPtrArray *files, GError **error)
{
	for (guint i = 0; i < files->len; i++) {
		const struct source_file *file = files->pdata[i];
		const struct patch_file *changes =
			patch_find(patch, file->path, file->location ?: "");

		if (changes && file->lines && !patch_check_file(patch, changes, file->lines, error))
			return false;
	}
	return true;
}

/* The text is read even if it is to stay out of the map, since it settles which lines ran. */
static bool sources_read(struct planner *planner, GError **error)
{
	const struct patch *patch = planner->options->filter.patch;

	for (guint i = 0; i < planner->targets->len; i++) {
		const struct target *target = planner->targets->pdata[i];

		if (target->selections->len)
			function_plan_note_lines(target->debuginfo, target->selections,
						 planner->parsed);
	}

	g_autoptr(GPtrArray) files = parsed_functions_files(planner->parsed);

	/* A diff for other source may select nothing, and must be refused all the same. */
	for (guint i = 0; patch && i < planner->targets->len; i++) {
		const struct target *target = planner->targets->pdata[i];
		struct source_file *file = function_info_scope(target->debuginfo, 0)->declared.file;

		if (file && patch_find(patch, file->path, file->location ?: "") &&
		    !g_ptr_array_find(files, file, NULL))
			g_ptr_array_add(files, file);
	}
	sources_load(planner->sources, files, planner->options->no_source);
	removed_functions_note(planner->parsed, planner->targets, &planner->options->filter);
	return !patch || patch_fits(patch, files, error);
}

static bool targets_plan(struct planner *planner, struct map_builder *builder, GError **error)
{
	g_auto(Progress) progress = progress_begin("planning", planner->targets->len);

	for (guint i = 0; i < planner->targets->len; i++) {
		const struct target *target = planner->targets->pdata[i];

		if (!target->selections->len)
			continue;

		struct function_job job = {
			.map = planner->map,
			.builder = builder,
			.loader = planner->loader,
			.function = target->function,
			.parsed = planner->parsed,
			.folding = planner->folding,
			.requests = planner->requests,
			.debuginfo = target->debuginfo,
			.selections = target->selections,
			.outcomes = planner->outcomes,
			.return_probes = planner->options->return_probes,
		};

		if (!function_plan(&job, error))
			return false;
		machine_function_drop_graph(target->function);
		progress_update(&progress, i);
	}
	return true;
}

static bool outcome_report(const struct planner *planner, const struct outcome *outcome,
			   const struct spec *spec, GError **error)
{
	const struct map *map = planner->map;

	if (!outcome->found && !outcome->obstacle &&
	    (spec->whole_project || source_filter_narrows(&planner->options->filter)))
		return true;
	/* A glob takes what it can get, so it does not spoil the work of other SPECs. */
	if (!outcome->found && outcome->obstacle && spec_is_glob(spec->place) && map->sites->len) {
		log_notice("%s is not traced: %s", spec->text, outcome->obstacle);
		return true;
	}
	if (!outcome->found && outcome->obstacle)
		return fail(error, "cannot probe %s: %s", spec->text, outcome->obstacle);
	if (!outcome->found && spec->has_lines)
		return fail(error,
			    "%s has no code of its own\n"
			    "  `linetrace list -L '%s'` marks the lines that have",
			    spec->text, spec->place);
	if (!outcome->found)
		return fail(error, "%s has no code: the compiler or linker removed it", spec->text);
	if (outcome->obstacle)
		log_notice("%s is not traced in %u place%s: %s", spec->text, outcome->obstacles,
			   outcome->obstacles == 1 ? "" : "s", outcome->obstacle);
	return true;
}

static bool planner_run(struct planner *planner, GError **error)
{
	GPtrArray *specs = planner->options->specs, *all = derived_specs_all(planner->derived);
	struct plan_progress progress = planner_progress(planner);
	struct map_builder *builder = function_loader_builder(planner->loader);

	for (guint i = 0; i < all->len; i++) {
		spec_confine(planner, all->pdata[i]);
		if (!spec_select(planner, all->pdata[i], error))
			return false;
	}
	if (!sources_read(planner, error) || !targets_plan(planner, builder, error))
		return false;
	for (guint i = 0; i < specs->len; i++)
		if (!fetch_list_report(fetch_list_of(planner->requests, i), error) ||
		    !outcome_report(planner, &planner->outcomes[i], specs->pdata[i], error))
			return false;
	if (!derived_specs_finish(planner->derived, &progress, planner->requests, error))
		return false;
	if (!planner->options->no_source)
		map_builder_add_texts(builder, specs);
	map_builder_describe_files(builder, &planner->options->filter);
	return true;
}

struct map *plan_make_with(struct finder *finder, const struct plan_options *options,
			   GError **error)
{
	g_autoptr(DerivedSpecs) derived = derived_specs_new(options, error);

	if (!derived)
		return NULL;

	GPtrArray *specs = derived_specs_all(derived);
	g_autoptr(Map) map = map_new();
	g_autoptr(FetchRequests) requests = fetch_requests_new(map, specs, error);
	g_autoptr(Sources) sources = requests ? sources_new(options->source_roots, error) : NULL;
	g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func((GDestroyNotify)target_free);
	g_autoptr(GHashTable) targets_by_function = g_hash_table_new(NULL, NULL);
	g_autoptr(FunctionLoader) loader = function_loader_new(map, sources);
	g_autoptr(GPtrArray) file_selections =
		g_ptr_array_new_with_free_func((GDestroyNotify)file_selections_free);
	g_autofree struct outcome *outcomes = g_new0(struct outcome, specs->len);
	g_autoptr(ParsedFunctions) parsed = parsed_functions_new();
	g_autoptr(Folding) folding = folding_new();
	struct planner planner = {
		.options = options,
		.finder = finder,
		.sources = sources,
		.map = map,
		.targets = targets,
		.targets_by_function = targets_by_function,
		.loader = loader,
		.file_selections = file_selections,
		.outcomes = outcomes,
		.parsed = parsed,
		.folding = folding,
		.requests = requests,
		.derived = derived,
	};

	if (!sources)
		return NULL;
	requests->finder = finder;
	requests->stacks = options->stacks;
	requests->list_only = options->list_values;
	return planner_run(&planner, error) ? g_steal_pointer(&map) : NULL;
}

struct map *plan_make(const struct plan_options *options, GError **error)
{
	g_autoptr(Finder) finder = finder_new(&options->finder);

	return plan_make_with(finder, options, error);
}
