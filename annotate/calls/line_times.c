/* Adds up the time of each line, with its callees and without the probes' overhead. */
#include <inttypes.h>
#include <string.h>

#include "annotate/calls/place_text.h"
#include "annotate/calls/views.h"
#include "annotate/input/call_replay.h"
#include "lib/util/text.h"

struct timed_line {
	const struct map *map;
	struct map_place place; /* of its first run */
	uint64_t runs;
	struct task_clock spent; /* over all of them */
	bool calls;
	uint64_t measured; /* in the runs that stand out from the noise by themselves */
	struct line_time time;
};

struct line_times {
	struct replay *replay;
	struct probe_cost *cost;
	GHashTable *lines;
	struct call_replay_summary summary;
	GPtrArray *slowest; /* those that are measurable */
};

static void line_times_clear(struct line_times *times)
{
	g_clear_pointer(&times->slowest, g_ptr_array_unref);
	g_clear_pointer(&times->lines, g_hash_table_unref);
	probe_cost_free(times->cost);
	replay_free(times->replay);
}

typedef struct line_times LineTimes;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(LineTimes, line_times_clear)

static guint line_hash(const void *key)
{
	const struct timed_line *line = key;

	return line->place.file * 65599 + line->place.line;
}

static gboolean line_equal(const void *first, const void *second)
{
	const struct timed_line *a = first, *b = second;

	return a->map == b->map && a->place.file == b->place.file && a->place.line == b->place.line;
}

/* In a recursion, the outer run of the line has this one's time already. */
static bool line_is_running_in_caller(const struct call *call, const struct map_place *place)
{
	while ((call = call->caller))
		if (call->line.file == place->file && call->line.line == place->line)
			return true;
	return false;
}

static void times_add_run(void *context, const struct call *call, const struct line_run *run)
{
	struct line_times *times = context;
	struct timed_line key = { .map = call->map, .place = run->place };
	struct timed_line *line = g_hash_table_lookup(times->lines, &key);

	if (!line)
		g_hash_table_add(times->lines, line = g_memdup2(&key, sizeof(key)));
	line->runs += !run->resumed;
	if (!run->total.time || line_is_running_in_caller(call, &run->place))
		return;

	struct net_time time = probe_cost_subtract(times->cost, &run->total, run->calls);

	task_clock_add(&line->spent, &run->total);
	line->calls |= run->calls;
	if (!time.measurable)
		return;
	line->time.max = MAX(line->time.max, time.total);
	/* Of a line's many runs, some are bound to be interrupted. */
	if (run->calls || time.asleep)
		line->measured += time.total;
}

static int compare_slower(const void *first, const void *second)
{
	const struct timed_line *a = *(struct timed_line *const *)first;
	const struct timed_line *b = *(struct timed_line *const *)second;

	return COMPARE(b->time.total, a->time.total)
		       ?: COMPARE(a->place.file, b->place.file)
				  ?: COMPARE(a->place.line, b->place.line);
}

static void times_rank(struct line_times *times)
{
	GHashTableIter iterator;
	struct timed_line *line;

	times->slowest = g_ptr_array_new();
	g_hash_table_iter_init(&iterator, times->lines);
	while (g_hash_table_iter_next(&iterator, (void **)&line, NULL)) {
		struct net_time all = probe_cost_subtract(times->cost, &line->spent, line->calls);

		line->time.total = MAX(all.measurable ? all.total : 0, line->measured);
		line->time.asleep = all.asleep;
		line->time.sleep_is_known = times->summary.has_switches;
		/* If no one run stands out, the longest is at least their mean. */
		line->time.max = CLAMP(line->time.max, line->time.total / MAX(line->runs, 1),
				       line->time.total);
		if (line->time.total)
			g_ptr_array_add(times->slowest, line);
	}
	g_ptr_array_sort(times->slowest, compare_slower);
}

static bool times_measure(struct line_times *times, const char *path,
			  const struct input_options *input, GError **error)
{
	const struct call_builder_options options = { .depth = input->view.depth,
						      .line_ended = times_add_run,
						      .context = times };

	times->lines = g_hash_table_new_full(line_hash, line_equal, g_free, NULL);
	if (!(times->cost = call_replay_measure(path, input, error)) ||
	    !(times->replay = call_replay_open(path, input, error)) ||
	    !call_replay_run(times->replay, &options, &times->summary, error))
		return false;
	times_rank(times);
	return true;
}

static void notes_add_overhead(GPtrArray *notes, struct probe_cost *cost, bool user)
{
	const struct probe_overhead *overhead = probe_cost_overhead(cost, user);
	const char *probe = user ? "uprobe" : "kprobe";
	GString *note = g_string_new(NULL);

	if (overhead->samples) {
		g_string_append_printf(note, "A %s cost ", probe);
		duration_format(note, overhead->per_hit);
		g_string_append_printf(note, " (the median of %" PRIu64 "), which is taken off.",
				       overhead->samples);
	} else if (overhead->noise_per_hit) {
		g_string_append_printf(
			note, "The trace is too short to show what a %s cost, so that is included.",
			probe);
	}
	if (note->len)
		g_ptr_array_add(notes, g_strdup(note->str));
	g_string_free(note, TRUE);
}

/* Sentences on how the times were found. */
static GPtrArray *times_notes(const struct line_times *times)
{
	GPtrArray *notes = g_ptr_array_new_with_free_func(g_free);

	notes_add_overhead(notes, times->cost, false);
	notes_add_overhead(notes, times->cost, true);
	if (!times->summary.has_switches)
		g_ptr_array_add(notes,
				g_strdup("Sleep is not known: the trace has no sched_switch."));
	if (times->summary.has_function_tracer)
		g_ptr_array_add(notes, g_strdup("The function tracer was on, and its overhead is "
						"included in the lines that make calls."));
	return notes;
}

static void row_append_time(GString *row, const char *instead, uint64_t time)
{
	g_autoptr(GString) text = g_string_new(instead);

	if (!instead)
		duration_format(text, time);
	g_string_append_printf(row, "%8s ", text->str);
}

static void row_append_columns(GString *row, const struct timed_line *line,
			       const struct view_options *view)
{
	const struct line_time *time = &line->time;

	row_append_time(row, NULL, time->total);
	row_append_time(row, NULL, time->max);
	row_append_time(row, !time->sleep_is_known ? "?" : time->asleep ? NULL : "-", time->asleep);
	g_string_append_printf(row, "%6" PRIu64 "  ", MAX(line->runs, 1));
	place_append(row, view, line->map, &line->place);
	g_string_append_c(row, ' ');
}

static void row_append_quickfix(GString *row, const struct timed_line *line,
				const struct view_options *view)
{
	place_append_quickfix(row, view, line->map, &line->place);
	duration_format(row, line->time.total);
	if (line->time.asleep) {
		duration_format(g_string_append(row, " ("), line->time.asleep);
		g_string_append(row, " asleep)");
	}
	g_string_append(row, " in ");
}

static void times_print_rows(const struct line_times *times, const struct view_options *view,
			     FILE *stream)
{
	g_autoptr(GString) row = g_string_new(NULL);

	for (guint i = 0; i < times->slowest->len; i++) {
		const struct timed_line *line = times->slowest->pdata[i];
		const char *source = place_source(view, line->map, &line->place);

		if (place_is_excluded(view, line->map, &line->place))
			continue;
		(view->format == VIEW_QUICKFIX ? row_append_quickfix : row_append_columns)(
			g_string_truncate(row, 0), line, view);
		text_append_printable(row, map_scope_function(line->map, line->place.scope)->name);
		if (*source)
			text_append_printable(g_string_append(row, ": "), source);
		fprintf(stream, "%s\n", row->str);
	}
}

static void times_print_table(const struct line_times *times, const struct view_options *view,
			      FILE *stream)
{
	g_autoptr(GPtrArray) notes = times_notes(times);
	guint others = g_hash_table_size(times->lines) - times->slowest->len;

	if (times->slowest->len) {
		fprintf(stream, "%8s %8s %8s %6s  line\n", "total", "longest", "asleep", "runs");
		times_print_rows(times, view, stream);
		fputc('\n', stream);
	}
	if (others || !times->slowest->len)
		fprintf(stream, "%u %sline%s ran in less time than the noise.\n", others,
			times->slowest->len ? "other " : "", others == 1 ? "" : "s");
	for (guint i = 0; i < notes->len; i++)
		fprintf(stream, "%s\n", (char *)notes->pdata[i]);
}

bool line_times_print(const char *path, const struct input_options *input, FILE *stream,
		      GError **error)
{
	g_auto(LineTimes) times = { 0 };

	if (!times_measure(&times, path, input, error))
		return false;
	(input->view.format == VIEW_QUICKFIX ? times_print_rows
					     : times_print_table)(&times, &input->view, stream);
	replay_log_warnings(times.replay, input->view.format == VIEW_TEXT ? stream : NULL);
	return true;
}

bool line_times_add(const char *path, const struct input_options *input, struct coverage *coverage,
		    GError **error)
{
	g_auto(LineTimes) times = { 0 };

	if (!times_measure(&times, path, input, error))
		return false;
	for (guint i = 0; i < times.slowest->len; i++) {
		const struct timed_line *timed = times.slowest->pdata[i];
		const struct coverage_file *file =
			coverage_file(coverage, map_file(timed->map, timed->place.file)->path);
		struct coverage_line *line = file ? coverage_line(file, timed->place.line) : NULL;

		/* A call may be on a later line of its statement. */
		guint next = file && !line ? coverage_seek(file->lines, timed->place.line) : 0;

		if (next && g_array_index(file->lines, struct coverage_line, next - 1).last_line >=
				    timed->place.line)
			line = &g_array_index(file->lines, struct coverage_line, next - 1);
		if (line)
			line_time_add(&line->time, &timed->time);
	}

	g_autoptr(GPtrArray) notes = times_notes(&times);

	for (guint i = 0; i < notes->len; i++)
		coverage_note(coverage, "%s", (char *)notes->pdata[i]);
	return true;
}
