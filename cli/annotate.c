#include "annotate/coverage/filter.h"
#include "annotate/input/input.h"
#include "cli/annotate_views.h"
#include "cli/call_options.h"
#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/report_options.h"
#include "lib/util/error.h"
#include "lib/util/output.h"

static struct coverage *inputs_merge(char **paths, const struct input_options *input,
				     const struct source_filter *filter, GError **error)
{
	g_autoptr(Coverage) all = input_read(*paths, input, error);

	if (all)
		coverage_set_root(all, filter);
	for (char **path = paths + 1; all && *path; path++) {
		g_autoptr(Coverage) one = input_read(*path, input, error);

		if (!one)
			return NULL;
		coverage_set_root(one, filter);
		if (!coverage_merge(all, one, error)) {
			g_prefix_error(error, "cannot merge %s with the inputs before it: ", *path);
			return NULL;
		}
	}
	return g_steal_pointer(&all);
}

static int annotate_report(char **paths, struct input_options *input,
			   struct report_arguments *report, GError **error)
{
	struct input_options base_input = *input;

	base_input.add_times = base_input.add_divergence = NULL;
	base_input.calls = (struct call_filter){ 0 };
	if (report->base_path &&
	    !(report->base = input_read(report->base_path, &base_input, error)))
		return STATUS_FAILED;
	if (!report_prepare(report, error))
		return STATUS_FAILED;
	input->with_paths = report->format == REPORT_HTML;

	g_autoptr(Coverage) coverage = inputs_merge(paths, input, report->filter, error);

	if (!coverage)
		return STATUS_FAILED;

	g_autofree char *name = g_strjoinv(" + ", paths);

	coverage->name = coverage_intern(coverage, name);
	array_each (struct coverage_file, file, coverage->files)
		if (input->plan.no_source)
			g_array_set_size(file->texts, 0);
	return report_deliver(report, coverage, error);
}

/* `annotate -o trace.dat` is a slip that would cost the trace. */
static bool output_spares_traces(char **paths, const struct report_arguments *report,
				 GError **error)
{
	for (char **path = paths; *path; path++)
		if (!(report->format == REPORT_JSON && g_str_has_suffix(*path, ".json")) &&
		    !output_spares(report->output, *path, error))
			return false;
	return true;
}

static int annotate_run(char **words, GError **error)
{
	g_auto(PlanArguments) plan = plan_arguments_new();
	g_auto(ReportArguments) report = { 0 };
	g_autoptr(GPtrArray) programs = NULL;
	g_auto(CallArguments) calls = { 0 };
	struct input_options input = { .view.depth = DEPTH_SAME_FILE };
	struct view_arguments view = { .options = &input.view, .report = &report };
	const struct option options[] = { OPTION_WITH(NULL, 'x', option_add_string, &programs),
					  FINDER_OPTIONS(&plan),
					  FILTER_OPTIONS(&plan),
					  PATCH_OPTION(&plan),
					  VIEW_OPTIONS(&view),
					  REPORT_OPTIONS(&report),
					  CALL_OPTIONS(&calls),
					  OPTION_STRING("map", 0, &plan.map_path),
					  OPTIONS_END };
	char *default_paths[] = { "trace.dat", NULL };
	char **paths = options_parse(
		&(struct option_syntax){ .options = options, .operands_anywhere = true }, words,
		error);

	if (!paths)
		return STATUS_USAGE;
	if (!*paths)
		paths = default_paths;
	if (!output_spares_traces(paths, &report, error) ||
	    !output_spares(report.output, plan.map_path, error) ||
	    !output_spares(report.output, input.view.base, error))
		return STATUS_USAGE;

	if (!filter_load_patch(&plan.options.filter, plan.patch_path, error))
		return STATUS_FAILED;
	report.filter = input.view.filter = &plan.options.filter;
	input.view.style.no_source = plan.options.no_source;
	input.map_path = plan.map_path;
	input.programs = programs;
	input.calls = calls.filter;
	input.plan = plan.options;
	/* The filter applies to the result, and not to the planning of another tool's probes. */
	input.plan.filter = (struct source_filter){ 0 };

	trace_view *print;

	if (!view_choose(&view, paths, &input, &print, error))
		return STATUS_USAGE;
	if (print)
		return view_deliver(print, paths, &input, report.output, error) ? 0 : STATUS_FAILED;
	return annotate_report(paths, &input, &report, error);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "show a trace as source with counts, as calls, or as lines in time order",
	.help = "  linetrace annotate                            trace.dat as a listing with counts\n"
		"  linetrace annotate --format html -o out.html a.dat b.dat saved.json\n"
		"  linetrace annotate --tree --when '$retval < 0'    the path of each call that failed\n"
		"  linetrace annotate bad.dat --diverge good.dat     the test that went the other way\n\n"
		"usage: linetrace annotate [OPTION...] [TRACE|JSON...]\n\n"
		"Several inputs are merged. JSON is what cover or annotate wrote with --format json.\n\n" REPORT_HELP
			PATCH_HELP FILTER_HELP
		"  --tree, --time      lines nested in their calls; the slowest lines, and their sleep\n"
		"  --diverge BASE      the first condition that went the other way in the trace BASE\n" CALL_HELP
		"  --timeline, --branches   each line, or each conditional branch, in time order\n"
		"  --format perfetto|folded|quickfix   for Perfetto, a flame graph or an editor\n"
		"  --depth file|all|N  inlined helpers to show; by default those of the same file\n"
		"  --map MAP, --no-source   for a trace that lacks its map; leave the source text out\n\n"
		"For probes that another tool set:\n"
		"  --vmlinux FILE, --kmod NAME|FILE, -x PROGRAM, --source DIR|TARBALL\n",
	.run = annotate_run,
};
