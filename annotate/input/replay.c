#include "annotate/input/replay.h"

#include <inttypes.h>

#include "annotate/input/foreign_trace.h"
#include "annotate/input/subprocess.h"
#include "annotate/input/trace_file.h"
#include "lib/map/embedded_map.h"
#include "lib/map/map_file.h"
#include "lib/util/error.h"

struct replay {
	struct trace_file *file;
	struct map *given_map;
	GStrv groups;
	struct foreign_trace *foreign; /* NULL for a trace of ours */
	GPtrArray *readers;	       /* of each buffer, since two may hold the same hit */
	GPtrArray *streams;
	struct hit_stream *latest;
	const struct replay_listener *listener;
	bool repeated;	     /* one group has hits in several buffers */
	GByteArray *skipped; /* or NULL */
	uint64_t serial;
	GHashTable *groups_hit; /* the groups that have hits */
};

static bool replay_prepare(struct replay *replay, const char *path,
			   const struct input_options *options, GError **error)
{
	if (options->map_path && !(replay->given_map = map_load(options->map_path, error)))
		return false;
	if (!(replay->file = trace_file_open(path, error)))
		return false;

	struct tep_handle *tep = trace_file_tep(replay->file);

	for (unsigned int i = 0; i < trace_file_buffers(replay->file); i++) {
		g_ptr_array_add(replay->readers, reader_new(tep));
		if (replay->given_map)
			reader_offer_map(replay->readers->pdata[i], replay->given_map);
	}
	replay->groups = embedded_map_groups(tep);
	if (!*replay->groups)
		replay->foreign = foreign_new(path, replay->file, options, error);
	return *replay->groups || replay->foreign;
}

struct replay *replay_open(const char *path, const struct input_options *options, GError **error)
{
	g_autoptr(Replay) replay = g_new0(struct replay, 1);

	replay->readers = g_ptr_array_new_with_free_func((GDestroyNotify)reader_free);
	replay->streams = g_ptr_array_new_with_free_func(g_free);
	replay->groups_hit = g_hash_table_new(g_str_hash, g_str_equal);
	return replay_prepare(replay, path, options, error) ? g_steal_pointer(&replay) : NULL;
}

void replay_free(struct replay *replay)
{
	if (!replay)
		return;
	g_ptr_array_unref(replay->streams);
	g_ptr_array_unref(replay->readers);
	g_hash_table_unref(replay->groups_hit);
	g_clear_pointer(&replay->skipped, g_byte_array_unref);
	foreign_free(replay->foreign);
	g_strfreev(replay->groups);
	map_free(replay->given_map);
	trace_file_close(replay->file);
	g_free(replay);
}

static struct hit_stream *replay_add_stream(struct replay *replay, const struct map *map,
					    struct path_tracker *tracker)
{
	struct hit_stream *stream = g_new(struct hit_stream, 1);

	*stream = (struct hit_stream){ .map = map, .tracker = tracker, .foreign = replay->foreign };
	g_ptr_array_add(replay->streams, stream);
	return stream;
}

static struct hit_stream *replay_find_stream(struct replay *replay, const struct reading *reading)
{
	for (guint i = 0; i < replay->streams->len; i++)
		if (((struct hit_stream *)replay->streams->pdata[i])->tracker == reading->tracker)
			return replay->streams->pdata[i];
	replay->repeated |= !g_hash_table_add(replay->groups_hit, reading->event->system);
	return replay_add_stream(replay, reading->map, reading->tracker);
}

void replay_skip(struct replay *replay, GByteArray *skipped)
{
	replay->skipped = g_byte_array_ref(skipped);
}

uint64_t replay_serial(const struct replay *replay)
{
	return replay->serial;
}

static bool replay_skips_next(struct replay *replay)
{
	replay->serial++;
	return replay->skipped && replay->serial < replay->skipped->len &&
	       replay->skipped->data[replay->serial];
}

static bool replay_record(void *context, unsigned int buffer, struct tep_record *record,
			  GError **error)
{
	struct replay *replay = context;
	const struct replay_listener *listener = replay->listener;
	struct reader *reader = replay->readers->pdata[buffer];

	if (record->missed_events && listener->gap)
		listener->gap(listener->context, record);
	if (replay_skips_next(replay)) {
		if (record->missed_events)
			reader_lose(reader, record->ts);
		return true;
	}

	const struct reading *reading = reader_read(reader, record, error);

	if (!reading && *error)
		return false;
	if (!reading && !reader_event(reader))
		return fail(
			error,
			"the trace is damaged: an event on CPU %d is of no type that the file describes",
			record->cpu);
	if (!reading && replay->foreign)
		reading = foreign_read(replay->foreign, reader, record);
	if (!reading && listener->other)
		listener->other(listener->context, reader_event(reader), record);
	if (!reading)
		return true;
	if (!replay->latest || replay->latest->tracker != reading->tracker)
		replay->latest = replay_find_stream(replay, reading);
	return listener->hit(listener->context, replay->latest, reading, error);
}

static void replay_gap(void *context, unsigned int buffer, uint64_t until)
{
	struct replay *replay = context;

	reader_lose(replay->readers->pdata[buffer], until);
	if (replay->foreign)
		path_tracker_lose(foreign_walk(replay->foreign), until);
}

/* A function that never ran is a result too. */
static bool replay_add_streams_without_hits(struct replay *replay, GError **error)
{
	for (char **name = replay->groups; *name; name++) {
		if (g_hash_table_contains(replay->groups_hit, *name))
			continue;

		const struct reader_group *group =
			reader_group(replay->readers->pdata[0], *name, error);

		if (!group)
			return false;
		replay_add_stream(replay, group->map, group->tracker);
	}
	return true;
}

static bool replay_used_given_map(const struct replay *replay, GError **error)
{
	for (guint i = 0; i < replay->streams->len; i++)
		if (((struct hit_stream *)replay->streams->pdata[i])->map == replay->given_map)
			return true;
	return !replay->given_map ||
	       fail(error, "its events were not made from the map that --map names\n"
			   "  this trace can be read without one");
}

/* A hit that the kernel missed leaves no mark in the buffer. `record` notes their number. */
static uint64_t replay_missed(const struct replay *replay)
{
	uint64_t missed = 0;

	for (char **group = replay->groups; *group; group++)
		missed = count_sum(missed,
				   embedded_map_missed(trace_file_tep(replay->file), *group));
	return missed;
}

/* Why `record` found that any number of hits may be missing, or NULL. Free it. */
static char *replay_gap_reason(const struct replay *replay)
{
	char *reason = NULL;

	for (char **group = replay->groups; *group && !reason; group++)
		reason = embedded_map_gap(trace_file_tep(replay->file), *group);
	return reason;
}

static struct trace_losses replay_losses(const struct replay *replay)
{
	struct trace_losses losses = trace_file_losses(replay->file);
	g_autofree char *gap = replay_gap_reason(replay);

	losses.uncounted |= gap != NULL;
	losses.lost = count_sum(losses.lost, replay_missed(replay));
	return losses;
}

bool replay_run(struct replay *replay, const struct replay_listener *listener, GError **error)
{
	const struct trace_visitor visitor = { replay_record, replay_gap, replay };

	replay->listener = listener;
	if (replay->foreign)
		replay_add_stream(replay, foreign_map(replay->foreign),
				  foreign_walk(replay->foreign));
	if (!trace_file_read(replay->file, &visitor, error))
		return false;
	subprocess_pause();
	if (!replay_add_streams_without_hits(replay, error) ||
	    !replay_used_given_map(replay, error))
		return false;

	struct trace_losses losses = replay_losses(replay);

	for (guint i = 0; (losses.lost || losses.uncounted) && i < replay->streams->len; i++)
		path_tracker_lose(((struct hit_stream *)replay->streams->pdata[i])->tracker,
				  UINT64_MAX);
	return true;
}

const GPtrArray *replay_streams(const struct replay *replay)
{
	return replay->streams;
}

static void replay_describe_paths(const struct replay *replay, struct coverage *coverage)
{
	uint64_t breaks = 0;
	bool partial = false;

	for (guint i = 0; i < replay->streams->len; i++) {
		const struct hit_stream *stream = replay->streams->pdata[i];

		breaks += path_tracker_breaks(stream->tracker);
		partial |= path_tracker_is_partial(stream->tracker);
	}
	if (breaks)
		coverage_note(
			coverage,
			"paths break off in %" PRIu64 " place%s: events were filtered out or "
			"probes were missed, so counts may be too low and no line is called missed",
			breaks, breaks == 1 ? "" : "s");
	else if (partial)
		coverage_note(coverage,
			      "the trace begins or ends while a task is inside a traced function, "
			      "so the lines that it may have run before or after are unsure");
	coverage->incomplete |= breaks || partial;
}

void replay_describe(const struct replay *replay, struct coverage *coverage)
{
	struct trace_losses losses = replay_losses(replay);
	g_autofree char *gap = replay_gap_reason(replay);

	coverage->lost = losses.lost;
	coverage->incomplete |= losses.uncounted;
	if (losses.trimmed)
		coverage_note(coverage,
			      "the file lacks %" PRIu64
			      " events that the kernel recorded: it is damaged, or "
			      "was limited with -m, or another reader took them",
			      losses.trimmed);
	if (replay_missed(replay))
		coverage_note(coverage,
			      "%" PRIu64
			      " of the lost events are hits that the kernel missed, as it "
			      "does when a probe fires while another is being handled",
			      replay_missed(replay));
	if (gap)
		coverage_note(coverage, "no line is called missed, because %s", gap);
	else if (losses.uncounted)
		coverage_note(coverage, "events were lost, and the trace does not say how many");
	if (!losses.lost && !losses.uncounted)
		replay_describe_paths(replay, coverage);
	if (replay->repeated)
		coverage_note(
			coverage,
			"the events were recorded in several buffers: what is in more than one "
			"is counted more than once");
	if (replay->foreign)
		foreign_describe(replay->foreign, coverage);
}

const char *replay_comm(const struct replay *replay, int pid)
{
	return tep_data_comm_from_pid(trace_file_tep(replay->file), pid);
}
