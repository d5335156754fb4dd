/* Plays a trace back as hits, whichever tool set its probes. Call it only through subprocess_run().
 */
#pragma once

#include "annotate/input/input.h"

struct replay *replay_open(const char *path, const struct input_options *options, GError **error);
void replay_free(struct replay *replay);

typedef struct replay Replay;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Replay, replay_free)

/* The hits of one map in one buffer. */
struct hit_stream {
	const struct map *map;
	struct path_tracker *tracker;
	bool foreign; /* another tool's events: see foreign_append_values() */
	void *data;   /* the listener's */
};

struct replay_listener {
	/* Failing stops the replay. */
	bool (*hit)(void *context, struct hit_stream *stream, const struct reading *reading,
		    GError **error);
	/* `next` follows a loss; its `missed_events` is negative if unknown. It may be NULL. */
	void (*gap)(void *context, const struct tep_record *next);
	void *context;
	/* Gets the records that are no hits. It may be NULL. */
	void (*other)(void *context, struct tep_event *event, struct tep_record *record);
};

/* Before the run: leaves out each record whose byte in `skipped`, by its serial, is not 0. */
void replay_skip(struct replay *replay, GByteArray *skipped);

/* The number of the latest record, from 1. It is the same each time that a trace is replayed. */
uint64_t replay_serial(const struct replay *replay);

bool replay_run(struct replay *replay, const struct replay_listener *listener, GError **error);

/* After the run: every struct hit_stream, among them one for each map that had no hit. */
const GPtrArray *replay_streams(const struct replay *replay);

/* After the run, and path_tracker_finish() of each stream: sets the losses and notes of `coverage`.
 */
void replay_describe(const struct replay *replay, struct coverage *coverage);

const char *replay_comm(const struct replay *replay, int pid);
