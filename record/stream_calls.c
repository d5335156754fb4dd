#include "record/stream_calls.h"

#include <inttypes.h>

#include "lib/trace/call_builder.h"
#include "lib/util/log.h"

/* An item takes 56 bytes, and its values some 200 more. So all take about 100 MB at worst. */
#define MAX_CALL_ITEMS 50000
#define MAX_OPEN_ITEMS 400000
/*
 * A kept call waits for its caller, which may be kept too and should then come first. It does not
 * wait for longer than this, in nanoseconds, or while more items than this are waiting.
 */
#define MAX_WAIT 1000000000
#define MAX_WAITING_ITEMS 100000

struct stream_calls {
	const struct stream_options *options;
	struct live *live;
	GString *out;
	struct call_builder *builder;
	struct probe_cost *cost;
	GPtrArray *waiting; /* kept calls, in the order they ended */
	uint64_t waiting_items;
	uint64_t serial, printed, unknown;
};

bool stream_calls_are_done(const struct stream_calls *calls)
{
	return calls->options->count && calls->printed >= calls->options->count;
}

static void calls_print_line(const struct stream_calls *calls, const struct call *call,
			     const struct line_hit *line)
{
	struct reading scratch;

	if (line->statement)
		calls->options->format->line(calls->out, &calls->options->style,
					     call_reading(call, line, &scratch),
					     live_comm(calls->live, call->pid), line->statement,
					     line->has_stack ? &line->saved->stack : NULL);
}

static void calls_print_path(const struct stream_calls *calls, struct call *call)
{
	if (call->shown)
		return;
	call->shown = true;
	calls_print_line(calls, call, &call->arguments);
	array_each (struct call_item, item, call->items) {
		if (item->kind == ITEM_LINE)
			calls_print_line(calls, call, &item->line);
		else if (item->kind == ITEM_CALLEE)
			calls_print_path(calls, item->callee);
		else if (item->kind == ITEM_OMITTED)
			calls->options->format->omission(calls->out, call->pid, item->omitted);
	}
	calls_print_line(calls, call, &call->result);
}

static void calls_print(struct stream_calls *calls, struct call *call)
{
	struct task_clock duration = call_duration(call);
	gsize before = calls->out->len;

	if (stream_calls_are_done(calls))
		return;
	calls_print_path(calls, call);
	if (calls->out->len == before)
		return;
	calls->printed++;
	if (calls->options->filter.by_duration)
		calls->options->format->duration(
			calls->out, probe_cost_subtract(calls->cost, &duration, true).elapsed);
}

/* A caller sorts before its callees. */
static int compare_starts(const void *first, const void *second)
{
	const struct call *a = *(struct call *const *)first, *b = *(struct call *const *)second;

	return COMPARE(a->first_serial, b->first_serial) ?: COMPARE(a->nesting, b->nesting);
}

/* Prints the waiting calls that ended before `time`, and those inside `outermost` if it is given.
 */
static void calls_release(struct stream_calls *calls, uint64_t time, const struct call *outermost)
{
	g_autoptr(GPtrArray) due = g_ptr_array_new_with_free_func((GDestroyNotify)call_unref);
	guint kept = 0;

	for (guint i = 0; i < calls->waiting->len; i++) {
		struct call *call = calls->waiting->pdata[i];

		if (call->finish.time < time || (outermost && call->pid == outermost->pid &&
						 call->first_serial >= outermost->first_serial)) {
			calls->waiting_items -= 1 + call->weight;
			g_ptr_array_add(due, call);
		} else {
			calls->waiting->pdata[kept++] = call;
		}
	}
	g_ptr_array_set_size(calls->waiting, (gint)kept);
	g_ptr_array_sort(due, compare_starts);
	for (guint i = 0; i < due->len; i++)
		calls_print(calls, due->pdata[i]);
}

static void calls_judge(void *context, struct call *call)
{
	struct stream_calls *calls = context;
	enum truth truth = call_filter_test(&calls->options->filter, call,
					    live_comm(calls->live, call->pid), calls->cost);

	calls->unknown += truth == TRUTH_UNKNOWN;
	if (truth == TRUTH_TRUE) {
		g_ptr_array_add(calls->waiting, call_ref(call));
		calls->waiting_items += 1 + call->weight;
	}
	if (!call->caller && calls->waiting->len)
		calls_release(calls, 0, call);
	if (calls->waiting_items > MAX_WAITING_ITEMS)
		calls_release(calls, UINT64_MAX, NULL);
}

struct stream_calls *stream_calls_new(const struct map *map, const struct stream_options *options,
				      struct live *live, GString *out)
{
	struct stream_calls *calls = g_new(struct stream_calls, 1);
	const struct call_builder_options building = { .depth = options->style.depth,
						       .max_items = MAX_CALL_ITEMS,
						       .max_open_items = MAX_OPEN_ITEMS,
						       .call_ended = calls_judge,
						       .context = calls };

	*calls = (struct stream_calls){ .options = options,
					.live = live,
					.out = out,
					.builder = call_builder_new(map, &building),
					.cost = probe_cost_new(),
					.waiting = g_ptr_array_new() };
	return calls;
}

void stream_calls_free(struct stream_calls *calls)
{
	if (!calls)
		return;
	for (guint i = 0; i < calls->waiting->len; i++)
		call_unref(calls->waiting->pdata[i]);
	g_ptr_array_unref(calls->waiting);
	call_builder_free(calls->builder);
	probe_cost_free(calls->cost);
	g_free(calls);
}

void stream_calls_add(struct stream_calls *calls, const struct reading *reading)
{
	const struct stream_style *style = &calls->options->style;
	const GPtrArray *lines = path_tracker_lines(reading->tracker, style->depth);
	const struct stack *stack =
		style->line.stacks ? stacks_of_hit(style->line.stacks, reading, lines) : NULL;

	stream_kernel_stack(style, calls->live, true);
	if (calls->options->filter.by_duration)
		probe_cost_add(calls->cost, reading);
	call_builder_add(calls->builder, reading, lines, stack, ++calls->serial);
}

void stream_calls_advance(struct stream_calls *calls, uint64_t time)
{
	if (time < MAX_WAIT)
		return;
	call_builder_expire(calls->builder, time - MAX_WAIT);
	calls_release(calls, time - MAX_WAIT, NULL);
}

void stream_calls_finish(struct stream_calls *calls)
{
	uint64_t evictions = call_builder_evictions(calls->builder);

	if (!stream_calls_are_done(calls)) {
		call_builder_finish(calls->builder);
		calls_release(calls, UINT64_MAX, NULL);
	}
	call_filter_log_unknown(calls->unknown);
	if (evictions)
		log_notice("too many calls were open at once, so those of %" PRIu64
			   " tasks were given up",
			   evictions);
}
