/* Plays a trace back as calls, and applies --when and --slower-than to any other view of it. */
#pragma once

#include "annotate/input/replay.h"
#include "lib/trace/call_builder.h"

/* For a view that shows whole calls: about 300 MB for one. */
#define CALL_REPLAY_MAX_ITEMS 4000000

/*
 * As replay_open(), but the replay has only the hits of the calls that options->calls keeps. It
 * reads the trace beforehand to find those.
 */
struct replay *call_replay_open(const char *path, const struct input_options *options,
				GError **error);

/* Reads the whole trace to learn what its probes cost. */
struct probe_cost *call_replay_measure(const char *path, const struct input_options *options,
				       GError **error);

/* What else a trace held that bears on its times. */
struct call_replay_summary {
	bool has_switches;	  /* so sleep is known */
	bool has_function_tracer; /* whose overhead is not known */
	uint64_t evictions;
};

/* Runs the replay through a builder for each of its maps. `summary` may be NULL. */
bool call_replay_run(struct replay *replay, const struct call_builder_options *options,
		     struct call_replay_summary *summary, GError **error);

/*
 * After a run: logs what the trace lacks, as every view must. If `text` is not NULL, the number of
 * lost events goes there too.
 */
void replay_log_warnings(struct replay *replay, FILE *text);
