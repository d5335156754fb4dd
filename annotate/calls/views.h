/* The views of a trace's calls. Each is a trace_view, to be run by input_print(). */
#pragma once

#include "annotate/input/input.h"

/* Each call's lines, nested under it, with loops folded. */
trace_view tree_print;

/* The lines that took measurable time, slowest first. */
trace_view line_times_print;

/* The first condition that went the other way in the trace `base`. */
trace_view divergence_print;

/* Chrome's trace event JSON, which Perfetto opens. */
trace_view perfetto_print;

/* Folded stacks, weighted by time, for a flame graph. */
trace_view folded_print;

/* Each line that ran, in order, as a row for an editor's list of errors. */
trace_view quickfix_print;

/* These add the same results to the trace's coverage. */
bool line_times_add(const char *path, const struct input_options *input, struct coverage *coverage,
		    GError **error);
bool divergence_add(const char *path, const struct input_options *input, struct coverage *coverage,
		    GError **error);
