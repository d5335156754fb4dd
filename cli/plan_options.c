#include "cli/plan_options.h"

#include "lib/map/map_file.h"
#include "lib/trace/stack.h"
#include "lib/util/error.h"
#include "preprocess/module_specs.h"
#include "preprocess/patch_specs.h"
#include "preprocess/verify.h"
#include "record/host/running_kernel.h"
#include "record/observed_calls.h"

struct plan_arguments plan_arguments_new(void)
{
	struct kernel_layout *running = running_kernel_read(0);

	return (struct plan_arguments){ .options.finder.running = running, .running = running };
}

void plan_arguments_clear(struct plan_arguments *plan)
{
	g_clear_pointer(&plan->running, kernel_layout_free);
	g_clear_pointer(&plan->options.specs, g_ptr_array_unref);
	g_clear_pointer(&plan->options.finder.kmods, g_ptr_array_unref);
	g_clear_pointer(&plan->options.source_roots, g_ptr_array_unref);
	source_filter_clear(&plan->options.filter);
}

bool plan_add_spec(void *target, const char *argument, GError **error)
{
	struct plan_arguments *plan = target;
	struct spec *spec = spec_parse(argument, error);

	if (!spec)
		return false;
	spec->program = g_strdup(plan->program);
	plan->program_unused = false;
	if (!plan->options.specs)
		plan->options.specs = g_ptr_array_new_with_free_func((GDestroyNotify)spec_free);
	g_ptr_array_add(plan->options.specs, spec);
	return true;
}

bool plan_set_program(void *target, const char *argument, GError **error)
{
	struct plan_arguments *plan = target;

	if (plan->program_unused)
		return fail_usage(error, "no -L follows the -x %s before it", plan->program);
	plan->program_unused = true;
	return option_set_string(&plan->program, argument, error);
}

bool plan_set_filter(void *target, const char *argument, GError **error)
{
	GPtrArray *specs = ((struct plan_arguments *)target)->options.specs;

	if (!specs)
		return fail_usage(error, "it applies to the -L before it, and there is none");
	if (!*argument)
		return fail_usage(error, "its argument is empty");

	struct spec *spec = specs->pdata[specs->len - 1];
	g_autofree char *earlier = spec->filter;

	spec->filter =
		earlier ? g_strdup_printf("(%s) && (%s)", earlier, argument) : g_strdup(argument);
	return true;
}

bool plan_load_patch(struct plan_arguments *plan, GError **error)
{
	if (!filter_load_patch(&plan->options.filter, plan->patch_path, error))
		return false;
	if (plan->patch_path && !plan_is_given(plan) && !plan->program)
		plan->options.specs = patch_kernel_specs(&plan->options);
	/* Kernel files are checked as they are planned, against the kernel's own source. */
	return !plan->patch_path || (plan_is_given(plan) && !plan->program) ||
	       patch_check_on_disk(plan->options.filter.patch, error);
}

bool plan_set_follow(void *target, const char *argument, GError **error)
{
	GPtrArray *specs = ((struct plan_arguments *)target)->options.specs;
	guint64 levels = G_MAXINT;

	if (!specs)
		return fail_usage(error, "it applies to the -L before it, and there is none");
	if (!g_str_equal(argument, "all") &&
	    !g_ascii_string_to_unsigned(argument, 10, 0, G_MAXINT, &levels, NULL))
		return fail_usage(error, "'%s' is not all or a number of levels", argument);
	((struct spec *)specs->pdata[specs->len - 1])->follow = levels;
	return true;
}

bool plan_follows(const struct plan_arguments *plan)
{
	for (guint i = 0; plan->options.specs && i < plan->options.specs->len; i++)
		if (((struct spec *)plan->options.specs->pdata[i])->follow)
			return true;
	return false;
}

bool plan_is_given(const struct plan_arguments *plan)
{
	return plan->options.specs || plan->map_path;
}

bool plan_is_of_modules(const struct plan_arguments *plan)
{
	return !plan_is_given(plan) && !plan->patch_path && plan->options.finder.kmods;
}

static struct map *plan_make_of_modules(const struct plan_arguments *plan, GError **error)
{
	g_autoptr(GPtrArray) specs = module_specs(&plan->options.finder, error);
	struct plan_options options = plan->options;

	options.specs = specs;
	return specs ? plan_make(&options, error) : NULL;
}

bool plan_check(const struct plan_arguments *plan, GError **error)
{
	if (!plan_is_given(plan) && !plan_is_of_modules(plan))
		return fail_usage(error, "nothing to trace\n  give -L SPEC or --map MAP");
	if (plan->options.specs && plan->map_path)
		return fail_usage(error, "--map stands for -L: give one or the other");
	if (plan->program_unused)
		return fail_usage(error,
				  "-x %s applies to the -L options after it, and there is none",
				  plan->program);
	return true;
}

struct map *plan_get_map(const struct plan_arguments *plan, GError **error)
{
	if (!plan_check(plan, error))
		return NULL;
	if (plan_is_of_modules(plan))
		return plan_make_of_modules(plan, error);
	if (!plan->map_path)
		return plan_make(&plan->options, error);

	g_autoptr(Map) map = map_load(plan->map_path, error);

	if (map && plan->options.stacks && !stacks_are_wanted(map, true) &&
	    !stacks_are_wanted(map, false)) {
		(void)fail(error,
			   "%s was saved without --stacks\n  give it to `linetrace probes -o` too",
			   plan->map_path);
		return NULL;
	}
	if (map && plan->options.no_source) {
		g_array_set_size(map->texts, 0);
		map_each (file, map)
			file->texts = (struct map_span){ 0 };
	}
	return g_steal_pointer(&map);
}

static bool map_has_sites(const struct map *map, GError **error)
{
	if (map->sites->len)
		return true;
	map_each (block, map)
		if (*block->unprobeable)
			return fail(error, "%s cannot be probed: %s",
				    map_machine_function(map, block->machine_function)->symbol,
				    block->unprobeable);
	return fail(error, "there is nothing to probe");
}

struct map *plan_get_map_to_install(const struct plan_arguments *plan, GError **error)
{
	g_autoptr(Map) map = plan_get_map(plan, error);

	/* A patch that changes no code leaves nothing to probe, which is no error. */
	if (!map || (!plan->patch_path && !map_has_sites(map, error)) ||
	    (plan->map_path && !verify_map(map, &plan->options.finder, error)))
		return NULL;
	return g_steal_pointer(&map);
}

struct map *plan_get_map_for_run(struct plan_arguments *plan, const struct run_options *launch,
				 GError **error)
{
	if (!plan->rerun.allowed || !plan_follows(plan))
		return plan_get_map_to_install(plan, error);

	g_autoptr(Map) map = plan_make_after_first_run(&plan->options, launch, &plan->rerun, error);

	return map && (plan->patch_path || map_has_sites(map, error)) ? g_steal_pointer(&map)
								      : NULL;
}

bool plan_check_rerun(const struct plan_arguments *plan, const struct scope_options *scope,
		      GError **error)
{
	return !plan->rerun.allowed || scope->command ||
	       fail_usage(error, "--rerun acts on COMMAND, and there is none");
}
