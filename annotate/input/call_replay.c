#include "annotate/input/call_replay.h"

#include <inttypes.h>

#include "lib/util/log.h"

/* About 1 GB. Only tasks that never finish their calls come near it. */
#define MAX_OPEN_ITEMS 12000000

struct call_run {
	struct replay *replay;
	struct call_builder_options options;
	GPtrArray *builders;
	struct task_switch_format switches;
	struct call_replay_summary summary;
	/* Called for each hit before the builder gets it, or NULL. */
	void (*hit)(void *context, const struct reading *reading);
};

static bool run_hit(void *context, struct hit_stream *stream, const struct reading *reading,
		    GError **error G_GNUC_UNUSED)
{
	struct call_run *run = context;

	if (!stream->data) {
		stream->data = call_builder_new(stream->map, &run->options);
		g_ptr_array_add(run->builders, stream->data);
	}
	if (run->hit)
		run->hit(run->options.context, reading);
	call_builder_add(stream->data, reading,
			 path_tracker_lines(reading->tracker, run->options.depth), NULL,
			 replay_serial(run->replay));
	return true;
}

static void run_other(void *context, struct tep_event *event, struct tep_record *record)
{
	struct call_run *run = context;
	struct task_switch change;

	if (!task_switch_read(&run->switches, event, record, &change)) {
		run->summary.has_function_tracer |= g_str_equal(event->system, "ftrace") &&
						    g_str_has_prefix(event->name, "func");
		return;
	}
	run->summary.has_switches = true;
	for (guint i = 0; i < run->builders->len; i++)
		call_builder_switch(run->builders->pdata[i], &change);
}

static bool call_run_all(struct call_run *run, GError **error)
{
	g_autoptr(GPtrArray) builders =
		g_ptr_array_new_with_free_func((GDestroyNotify)call_builder_free);

	run->builders = builders;
	run->options.max_open_items = MAX_OPEN_ITEMS;
	if (!replay_run(
		    run->replay,
		    &(struct replay_listener){ .hit = run_hit, .other = run_other, .context = run },
		    error))
		return false;
	for (guint i = 0; i < builders->len; i++) {
		call_builder_finish(builders->pdata[i]);
		run->summary.evictions += call_builder_evictions(builders->pdata[i]);
	}
	return true;
}

bool call_replay_run(struct replay *replay, const struct call_builder_options *options,
		     struct call_replay_summary *summary, GError **error)
{
	struct call_run run = { .replay = replay, .options = *options };

	if (!call_run_all(&run, error))
		return false;
	if (run.summary.evictions)
		log_notice("too many calls were open at once, so those of %" PRIu64
			   " tasks are cut short",
			   run.summary.evictions);
	if (summary)
		*summary = run.summary;
	return true;
}

static bool measure_hit(void *cost, struct hit_stream *stream G_GNUC_UNUSED,
			const struct reading *reading, GError **error G_GNUC_UNUSED)
{
	probe_cost_add(cost, reading);
	return true;
}

struct probe_cost *call_replay_measure(const char *path, const struct input_options *options,
				       GError **error)
{
	g_autoptr(Replay) replay = replay_open(path, options, error);
	g_autoptr(ProbeCost) cost = probe_cost_new();

	if (!replay ||
	    !replay_run(replay, &(struct replay_listener){ .hit = measure_hit, .context = cost },
			error))
		return NULL;
	return g_steal_pointer(&cost);
}

/* The search for the records of the calls that a filter keeps. */
struct call_selection {
	struct replay *replay;
	const struct call_filter *filter;
	struct probe_cost *cost;
	GByteArray *skipped; /* by serial */
	GArray *earlier;     /* by serial: the distance back to the task's hit before, or 0 */
	GHashTable *latest;  /* from a task's key to the serial of its latest hit */
	uint64_t kept, unknown;
};

static void selection_add_hit(void *context, const struct reading *reading)
{
	struct call_selection *selection = context;
	void *task = GSIZE_TO_POINTER(hit_task_key(&reading->hit));
	gsize serial = replay_serial(selection->replay);
	gsize latest = GPOINTER_TO_SIZE(g_hash_table_lookup(selection->latest, task));

	while (selection->skipped->len <= serial)
		g_byte_array_append(selection->skipped, &(guint8){ 0 }, 1);
	selection->skipped->data[serial] = true;
	g_array_set_size(selection->earlier, serial + 1);
	g_array_index(selection->earlier, uint32_t, serial) = latest ? serial - latest : 0;
	g_hash_table_insert(selection->latest, task, GSIZE_TO_POINTER(serial));
}

static void selection_add_call(void *context, struct call *call)
{
	struct call_selection *selection = context;
	enum truth truth =
		call_filter_test(selection->filter, call, replay_comm(selection->replay, call->pid),
				 selection->cost);

	selection->unknown += truth == TRUTH_UNKNOWN;
	selection->kept += truth == TRUTH_TRUE;
	for (uint64_t serial = call->last_serial, step = 1;
	     truth == TRUTH_TRUE && step && serial >= call->first_serial; serial -= step) {
		selection->skipped->data[serial] = false;
		step = g_array_index(selection->earlier, uint32_t, serial);
	}
}

static bool filter_fits_replay(const struct call_filter *filter, const struct replay *replay,
			       GError **error)
{
	const GPtrArray *streams = replay_streams(replay);
	g_autoptr(GPtrArray) maps = g_ptr_array_new();

	for (guint i = 0; i < streams->len; i++)
		g_ptr_array_add(maps, (void *)((struct hit_stream *)streams->pdata[i])->map);
	return call_filter_check(filter, maps, error);
}

/* For each record, whether to skip it. */
static GByteArray *records_select(const char *path, const struct input_options *options,
				  GError **error)
{
	g_autoptr(ProbeCost) cost = NULL;

	if (options->calls.by_duration && !(cost = call_replay_measure(path, options, error)))
		return NULL;

	g_autoptr(Replay) replay = replay_open(path, options, error);
	g_autoptr(GByteArray) skipped = g_byte_array_new();
	g_autoptr(GArray) earlier = array_new(uint32_t);
	g_autoptr(GHashTable) latest = g_hash_table_new(NULL, NULL);
	struct call_selection selection = { .replay = replay,
					    .filter = &options->calls,
					    .cost = cost,
					    .skipped = skipped,
					    .earlier = earlier,
					    .latest = latest };
	struct call_run run = { .replay = replay,
				.options = { .call_ended = selection_add_call,
					     .context = &selection },
				.hit = selection_add_hit };

	if (!replay || !call_run_all(&run, error) ||
	    !filter_fits_replay(&options->calls, replay, error))
		return NULL;
	if (!options->quiet)
		call_filter_log_unknown(selection.unknown);
	if (!options->quiet && !selection.kept)
		log_notice("no call in %s matches", path);
	return g_steal_pointer(&skipped);
}

struct replay *call_replay_open(const char *path, const struct input_options *options,
				GError **error)
{
	g_autoptr(GByteArray) skipped = NULL;

	if (call_filter_narrows(&options->calls) &&
	    !(skipped = records_select(path, options, error)))
		return NULL;

	struct replay *replay = replay_open(path, options, error);

	if (replay && skipped)
		replay_skip(replay, skipped);
	return replay;
}

void replay_log_warnings(struct replay *replay, FILE *text)
{
	const GPtrArray *streams = replay_streams(replay);
	g_autoptr(Coverage) coverage = coverage_new();

	for (guint i = 0; i < streams->len; i++)
		flow_free(path_tracker_finish(((struct hit_stream *)streams->pdata[i])->tracker));
	replay_describe(replay, coverage);

	g_auto(GStrv) warnings = coverage_warnings(coverage);

	if (text && coverage->lost)
		fprintf(text, "warning: %s\n", warnings[0]);
	fflush(NULL);
	for (char **warning = warnings; *warning; warning++)
		log_notice("%s", *warning);
}
