/* The options of `annotate` that show a trace's order and calls, and not only its counts. */
#pragma once

#include "annotate/input/input.h"
#include "cli/report_options.h"

struct view_arguments {
	bool tree, time;
	struct view_options *options;
	struct report_arguments *report;
};

/* Takes the formats of both. */
option_setter view_set_format, view_set_depth;

#define VIEW_OPTIONS(view)                                                                      \
	OPTION_WITH("format", 0, view_set_format, view), OPTION_FLAG("tree", 0, &(view)->tree), \
		OPTION_FLAG("time", 0, &(view)->time),                                          \
		OPTION_STRING("diverge", 0, &(view)->options->base),                            \
		OPTION_FLAG("timeline", 0, &(view)->options->lines),                            \
		OPTION_FLAG("branches", 0, &(view)->options->branches),                         \
		OPTION_WITH("depth", 0, view_set_depth, &(view)->options->depth)

/*
 * Sets *print to the view that the options ask for, or to NULL if they ask for a coverage report.
 * Then `input` is set up to add their times or divergence to that. Fails with ERROR_USAGE.
 */
bool view_choose(const struct view_arguments *view, char **paths, struct input_options *input,
		 trace_view **print, GError **error);

/* Prints the view of each trace to `output`, which is NULL for standard output. */
bool view_deliver(trace_view *print, char **paths, struct input_options *input, const char *output,
		  GError **error);
