/* Reads what `annotate` is given: a trace, of ours or of another tool, or a saved result. */
#pragma once

#include "annotate/coverage/coverage.h"
#include "lib/trace/line_format.h"
#include "preprocess/plan.h"

struct input_options {
	const char *map_path;	  /* for a trace that does not carry its own, or NULL */
	struct plan_options plan; /* where to find the code of another tool's probes; no specs */
	GPtrArray *programs;	  /* in which its uprobes may be, or NULL */
	bool with_paths;	  /* fill in the coverage's paths */
};

/* The error names the file. No input, however damaged, can crash or hang the caller. */
struct coverage *input_read(const char *path, const struct input_options *options, GError **error);

struct timeline_options {
	bool lines, branches; /* which of them to print */
	int depth;	      /* see path_tracker_lines() */
	struct line_style style;
};

/* Writes a trace's lines or branches to `fd` in time order, as they are read. */
bool input_print_timeline(const char *path, const struct input_options *options,
			  const struct timeline_options *timeline, int fd, GError **error);
