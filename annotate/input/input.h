/* Reads what `annotate` is given: a trace, of ours or of another tool, or a saved result. */
#pragma once

#include "annotate/coverage/coverage.h"
#include "lib/trace/call_filter.h"
#include "lib/trace/line_format.h"
#include "preprocess/plan.h"

enum view_format {
	VIEW_TEXT,
	VIEW_JSON,
	VIEW_PERFETTO,
	VIEW_FOLDED,
	VIEW_QUICKFIX,
};

/* For the views of a trace's order and calls. */
struct view_options {
	enum view_format format;
	bool lines, branches; /* which of them a timeline has */
	int depth;	      /* see path_tracker_lines() */
	struct line_style style;
	const struct source_filter *filter;
	const char *base; /* the trace that --diverge compares with, or NULL */
};

struct input_options;

/* Reads the trace again, and adds to the coverage that was made from it. */
typedef bool coverage_amender(const char *path, const struct input_options *options,
			      struct coverage *coverage, GError **error);

struct input_options {
	const char *map_path;	  /* for a trace that does not carry its own, or NULL */
	struct plan_options plan; /* where to find the code of another tool's probes; no specs */
	GPtrArray *programs;	  /* in which its uprobes may be, or NULL */
	bool with_paths;	  /* fill in the coverage's paths */
	struct call_filter calls; /* only the hits of the calls that it keeps are read */
	bool quiet;		  /* what that filter has to say has been logged already */
	struct view_options view;
	coverage_amender *add_times, *add_divergence; /* either may be NULL */
};

/* The error names the file. No input, however damaged, can crash or hang the caller. */
struct coverage *input_read(const char *path, const struct input_options *options, GError **error);

/* Prints a view of a trace. Errors of `stream` are left for the caller to find. */
typedef bool trace_view(const char *path, const struct input_options *options, FILE *stream,
			GError **error);

/* Runs the view as safely, with its output to `fd`. A closed pipe is not an error. */
bool input_print(const char *path, const struct input_options *options, trace_view *view, int fd,
		 GError **error);

/* Fails, saying what the file is instead, unless it starts as a trace does. */
bool input_check_trace(const char *path, GError **error);
