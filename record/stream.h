/* What `linetrace stream` does: prints a map's hits as they happen, from an instance of its own. */
#pragma once

#include "lib/trace/call_filter.h"
#include "record/run.h"
#include "record/stack_resolver.h"
#include "record/stream_format.h"

struct stream_options {
	const struct stream_format *format;
	struct stream_style style;
	struct stack_resolver *resolver; /* of the style's stacks, or NULL */
	bool header;			 /* begin with the format's header, if it has one */
	const char *output;		 /* a path, or NULL for standard output */
	unsigned int max_sites;		 /* 0 for the default */
	unsigned int buffer_kb;		 /* likewise */
	struct call_filter filter;
	unsigned int count; /* of calls after which to stop, or 0 */
};

/* If so, a call's lines are printed together when it has ended. */
static inline bool stream_selects_calls(const struct stream_options *options)
{
	return options->count || call_filter_narrows(&options->filter);
}

/*
 * Installs the map, starts the run, and prints until the run ends or the reader goes away. Then it
 * ends the session.
 */
bool stream_run(struct run *run, struct map *map, const struct stream_options *options,
		GError **error);
