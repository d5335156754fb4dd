#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "annotate/coverage/filter.h"
#include "annotate/input/input.h"
#include "cli/command.h"
#include "cli/plan_options.h"
#include "cli/report_options.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/text.h"

static bool set_depth(void *target, const char *argument, GError **error)
{
	return line_parse_depth(argument, target, error);
}

static bool timelines_print(char **paths, const struct input_options *input,
			    const struct timeline_options *timeline, int fd, GError **error)
{
	for (char **path = paths; *path; path++)
		if (!input_print_timeline(*path, input, timeline, fd, error))
			return false;
	return true;
}

/* It is gathered first, so that a trace that turns out to be damaged leaves the old file. */
static bool timelines_save(char **paths, const struct input_options *input,
			   const struct timeline_options *timeline, const char *output,
			   GError **error)
{
	int fd = memfd_create("timeline", MFD_CLOEXEC);
	g_autoptr(GMappedFile) text = NULL;

	if (fd < 0)
		return fail(error, "cannot make a temporary file: %s", g_strerror(errno));
	if (timelines_print(paths, input, timeline, fd, error))
		text = g_mapped_file_new_from_fd(fd, FALSE, error);
	close(fd);
	return text && output_write(output, g_mapped_file_get_contents(text) ?: "",
				    g_mapped_file_get_length(text), error);
}

static bool annotate_timeline(char **paths, const struct input_options *input,
			      struct timeline_options *timeline,
			      const struct report_arguments *report, GError **error)
{
	if (report->format != REPORT_TEXT || report->base_path || report->fail_under > 0 ||
	    report->fail_under_branches > 0 || source_filter_narrows(report->filter))
		return fail_usage(
			error, "--timeline and --branches print text in time order, and do not go "
			       "with --format, --diff, --fail-under, --exclude or --patch");
	timeline->style.no_source = input->plan.no_source;
	if (!output_is_stdout(report->output))
		return output_check(report->output, error) &&
		       timelines_save(paths, input, timeline, report->output, error);
	timeline->style.colour = text_wants_colour(stdout);
	return timelines_print(paths, input, timeline, STDOUT_FILENO, error);
}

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
	if (report->base_path && !(report->base = input_read(report->base_path, input, error)))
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
	struct timeline_options timeline = { .depth = DEPTH_SAME_FILE };
	const struct option options[] = { OPTION_WITH(NULL, 'x', option_add_string, &programs),
					  FINDER_OPTIONS(&plan),
					  FILTER_OPTIONS(&plan),
					  PATCH_OPTION(&plan),
					  REPORT_OPTIONS(&report),
					  OPTION_STRING("map", 0, &plan.map_path),
					  OPTION_FLAG("timeline", 0, &timeline.lines),
					  OPTION_FLAG("branches", 0, &timeline.branches),
					  OPTION_WITH("depth", 0, set_depth, &timeline.depth),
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
	    !output_spares(report.output, plan.map_path, error))
		return STATUS_USAGE;

	if (!filter_load_patch(&plan.options.filter, plan.patch_path, error))
		return STATUS_FAILED;
	report.filter = &plan.options.filter;

	struct input_options input = { .map_path = plan.map_path,
				       .plan = plan.options,
				       .programs = programs };

	/* The filter applies to the result, and not to the planning of another tool's probes. */
	input.plan.filter = (struct source_filter){ 0 };
	if (timeline.lines || timeline.branches)
		return annotate_timeline(paths, &input, &timeline, &report, error) ? 0
										   : STATUS_FAILED;
	return annotate_report(paths, &input, &report, error);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "show the source with the counts of a trace, or its lines in time order",
	.help = "  linetrace annotate                            trace.dat as a listing with counts\n"
		"  linetrace annotate --format html -o out.html a.dat b.dat saved.json\n"
		"  linetrace annotate bad.dat --diff good.dat    the lines that only one run took\n"
		"  linetrace annotate --timeline perf-probes.dat\n\n"
		"usage: linetrace annotate [OPTION...] [TRACE|JSON...]\n\n"
		"Several inputs are merged. JSON is what cover or annotate wrote with --format json.\n\n" REPORT_HELP
			PATCH_HELP FILTER_HELP
		"  --timeline          print each line that ran, in time order\n"
		"  --branches          print each conditional branch, and whether it was taken\n"
		"  --depth file|all|N  inlined helpers in a timeline; by default those of the same file\n"
		"  --map MAP           for a trace that was recorded without its map\n"
		"  --no-source         leave the source text out\n\n"
		"For probes that another tool set:\n"
		"  --vmlinux FILE, --kmod NAME|FILE, -x PROGRAM, --source DIR|TARBALL\n",
	.run = annotate_run,
};
