#include "cli/annotate_views.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "annotate/calls/views.h"
#include "annotate/input/timeline.h"
#include "lib/util/descriptor.h"
#include "lib/util/error.h"
#include "lib/util/output.h"
#include "lib/util/text.h"

static const char *const format_names[] = {
	[VIEW_PERFETTO] = "perfetto", [VIEW_FOLDED] = "folded", [VIEW_QUICKFIX] = "quickfix"
};

bool view_set_format(void *target, const char *argument, GError **error)
{
	struct view_arguments *view = target;

	view->report->format = REPORT_TEXT;
	for (size_t format = 0; format < G_N_ELEMENTS(format_names); format++) {
		view->options->format = format;
		if (!g_strcmp0(argument, format_names[format]))
			return true;
	}
	view->options->format = g_str_equal(argument, "json") ? VIEW_JSON : VIEW_TEXT;
	return report_set_format(&view->report->format, argument, NULL) ||
	       fail_usage(error,
			  "'%s' is not text, json, html, lcov, lcov2, gcov, cobertura, perfetto, "
			  "folded or quickfix",
			  argument);
}

bool view_set_depth(void *target, const char *argument, GError **error)
{
	return line_parse_depth(argument, target, error);
}

/* The option that names the view, for messages. */
static const char *view_name(const struct view_arguments *view)
{
	const struct view_options *options = view->options;

	if (view->tree || view->time)
		return view->tree ? "--tree" : "--time";
	if (options->base)
		return "--diverge";
	if (options->lines || options->branches)
		return options->branches ? "--branches" : "--timeline";
	return "this --format";
}

/* NULL if the view does not come in the format. */
static trace_view *view_printer(const struct view_arguments *view)
{
	const struct view_options *options = view->options;
	enum view_format format = options->format;
	bool is_text = format == VIEW_TEXT && view->report->format == REPORT_TEXT;

	if (view->tree)
		return is_text ? tree_print : NULL;
	if (options->branches)
		return is_text ? timeline_print : NULL;
	if (options->base)
		return is_text || format == VIEW_QUICKFIX ? divergence_print : NULL;
	if (format == VIEW_PERFETTO || format == VIEW_FOLDED)
		return format == VIEW_PERFETTO ? perfetto_print : folded_print;
	if (view->time)
		return is_text || format == VIEW_QUICKFIX ? line_times_print : NULL;
	if (format == VIEW_QUICKFIX)
		return quickfix_print;
	return is_text || format == VIEW_JSON ? timeline_print : NULL;
}

static bool printer_fits(const struct view_arguments *view, trace_view *print, char **paths,
			 GError **error)
{
	const struct report_arguments *report = view->report;
	bool takes_excludes =
		print == tree_print || print == line_times_print || print == quickfix_print;

	if (!print)
		return fail_usage(error, "%s does not go with this --format", view_name(view));
	if (report->base_path || report->fail_under > 0 || report->fail_under_branches > 0 ||
	    report->filter->patch || (report->filter->excludes && !takes_excludes))
		return fail_usage(
			error,
			"%s shows no counts, so it does not go with --diff, --fail-under%s "
			"or --patch",
			view_name(view), takes_excludes ? "" : ", --exclude");
	if (paths[1] && print == perfetto_print)
		return fail_usage(error, "--format perfetto takes one trace");
	return true;
}

bool view_choose(const struct view_arguments *view, char **paths, struct input_options *input,
		 trace_view **print, GError **error)
{
	const struct view_options *options = view->options;
	bool in_order = options->lines || options->branches;
	bool is_report = view->report->format == REPORT_JSON || view->report->format == REPORT_HTML;

	*print = NULL;
	if (options->base && paths[1])
		return fail_usage(error, "--diverge compares one trace with its BASE");
	if (is_report && !view->tree && !in_order) {
		input->add_times = view->time ? line_times_add : NULL;
		input->add_divergence = options->base ? divergence_add : NULL;
		return true;
	}
	/* The tree has the duration of each call, so --time may come with it. */
	if ((view->tree || view->time) + !!options->base + in_order > 1)
		return fail_usage(error,
				  "give only one of --tree, --time, --diverge and --timeline");
	if (!view->tree && !view->time && !options->base && !in_order &&
	    options->format <= VIEW_JSON)
		return true;
	*print = view_printer(view);
	return printer_fits(view, *print, paths, error);
}

static bool views_print(trace_view *print, char **paths, const struct input_options *input, int fd,
			GError **error)
{
	for (char **path = paths; *path; path++)
		if (!input_print(*path, input, print, fd, error))
			return false;
	return true;
}

/* It is gathered first, so that a trace that turns out to be damaged leaves the old file. */
static bool views_save(trace_view *print, char **paths, const struct input_options *input,
		       const char *output, GError **error)
{
	g_auto(Descriptor) fd = memfd_create("view", MFD_CLOEXEC);

	if (fd < 0)
		return fail(error, "cannot make a temporary file: %s", g_strerror(errno));
	if (!views_print(print, paths, input, fd, error))
		return false;

	g_autoptr(GMappedFile) text = g_mapped_file_new_from_fd(fd, FALSE, error);

	return text && output_write(output, g_mapped_file_get_contents(text) ?: "",
				    g_mapped_file_get_length(text), error);
}

bool view_deliver(trace_view *print, char **paths, struct input_options *input, const char *output,
		  GError **error)
{
	if (!output_is_stdout(output))
		return output_check(output, error) &&
		       views_save(print, paths, input, output, error);
	input->view.style.colour = text_wants_colour(stdout);
	return views_print(print, paths, input, STDOUT_FILENO, error);
}
