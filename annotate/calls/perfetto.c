/*
 * Chrome's trace event format: a complete event for each call, and inside it one for each line.
 * The times are those of the trace, overhead included, so that they line up with other tools'.
 */
#include <inttypes.h>

#include "annotate/calls/place_text.h"
#include "annotate/calls/views.h"
#include "annotate/input/call_replay.h"
#include "lib/trace/line_json.h"

struct perfetto {
	const struct view_options *view;
	struct replay *replay;
	FILE *stream;
	GString *event;
	GHashTable *named_tasks;
	bool has_events;
};

static void perfetto_emit(struct perfetto *perfetto)
{
	fprintf(perfetto->stream, "%s\n%s", perfetto->has_events ? "," : "", perfetto->event->str);
	perfetto->has_events = true;
}

/* A trace does not say which process a thread is in. Interrupts get tracks of their own. */
static int call_track(const struct call *call)
{
	const int pid_limit = 1 << 22;

	/* Every CPU has an idle task, and all of them are number 0. */
	if (!call->pid)
		return (CONTEXTS + (int)call->context) * pid_limit + call->cpu % pid_limit;
	return call->pid % pid_limit + (int)call->context * pid_limit;
}

/* Leaves the event open, at the start of its "args". */
static void perfetto_begin_slice(struct perfetto *perfetto, const struct call *root,
				 const char *category, const char *name, uint64_t start,
				 uint64_t end)
{
	uint64_t duration = end > start ? end - start : 0;

	json_append_string(g_string_assign(perfetto->event, "{\"name\": "), name);
	g_string_append_printf(perfetto->event,
			       ", \"cat\": \"%s\", \"ph\": \"X\", \"ts\": %" PRIu64 ".%03" PRIu64
			       ", \"dur\": %" PRIu64 ".%03" PRIu64
			       ", \"pid\": %d, \"tid\": %d, \"args\": {",
			       category, start / 1000, start % 1000, duration / 1000,
			       duration % 1000, root->pid, call_track(root));
}

static void event_add_text(GString *event, const char *key, const char *text)
{
	g_string_append_printf(event, "%s\"%s\": ", event->str[event->len - 1] == '{' ? "" : ", ",
			       key);
	json_append_string(event, text);
}

static void event_add_values(GString *event, const struct line_hit *line)
{
	if (line->saved)
		line_json_append_values(event, &line->saved->reading, line->statement);
}

static void perfetto_emit_line(struct perfetto *perfetto, const struct call *root,
			       const struct call_item *item, uint64_t end)
{
	g_autoptr(GString) place = g_string_new(NULL);
	const char *source = place_source(perfetto->view, root->map, &item->place);

	place_append(place, perfetto->view, root->map, &item->place);

	g_autofree char *name = g_strconcat(place->str, *source ? " " : "", source, NULL);

	perfetto_begin_slice(perfetto, root, "line", name, item->line.time, end);
	event_add_text(perfetto->event, "path",
		       place_path(perfetto->view, root->map, item->place.file));
	g_string_append_printf(perfetto->event, ", \"line\": %u", item->place.line);
	if (item->kind == ITEM_LINE)
		event_add_values(perfetto->event, &item->line);
	g_string_append(perfetto->event, "}}");
	perfetto_emit(perfetto);
}

/* When the line at `index` gave way to the next. */
static uint64_t line_end_time(const struct call *call, guint index)
{
	while (++index < call->items->len) {
		const struct call_item *item = &g_array_index(call->items, struct call_item, index);

		if (item->kind == ITEM_LINE || item->kind == ITEM_RESUMED)
			return item->line.time;
	}
	return call->finish.time;
}

static void perfetto_emit_call(struct perfetto *perfetto, const struct call *root,
			       const struct call *call)
{
	g_autoptr(GString) result = g_string_new(NULL);

	perfetto_begin_slice(perfetto, root, "call", call_function(call)->name, call->start.time,
			     call->finish.time);
	event_add_text(perfetto->event, "path",
		       place_path(perfetto->view, call->map, call_function(call)->file));
	event_add_values(perfetto->event, &call->arguments);
	if (call_format_result(result, call))
		event_add_text(perfetto->event, "result", result->str);
	if (call_end_reason(call))
		event_add_text(perfetto->event, "end", call_end_reason(call));
	g_string_append(perfetto->event, "}}");
	perfetto_emit(perfetto);
	for (guint i = 0; i < call->items->len; i++) {
		const struct call_item *item = &g_array_index(call->items, struct call_item, i);

		if (item->kind == ITEM_CALLEE)
			perfetto_emit_call(perfetto, root, item->callee);
		else if (item->kind != ITEM_OMITTED && item->place.file != MAP_NONE)
			perfetto_emit_line(perfetto, root, item, line_end_time(call, i));
	}
}

static void perfetto_name_track(struct perfetto *perfetto, const struct call *call,
				const char *kind)
{
	g_autofree char *name =
		g_strconcat(replay_comm(perfetto->replay, call->pid),
			    call->context && *kind == 't' ? " (interrupts)" : "", NULL);

	g_string_printf(
		perfetto->event,
		"{\"name\": \"%s_name\", \"ph\": \"M\", \"ts\": 0, \"pid\": %d, \"tid\": %d, "
		"\"args\": {",
		kind, call->pid, call_track(call));
	event_add_text(perfetto->event, "name", name);
	g_string_append(perfetto->event, "}}");
	perfetto_emit(perfetto);
}

static void perfetto_add_call(void *context, struct call *call)
{
	struct perfetto *perfetto = context;

	if (call->caller || ferror(perfetto->stream))
		return;
	if (g_hash_table_add(perfetto->named_tasks, GINT_TO_POINTER(call_track(call)))) {
		perfetto_name_track(perfetto, call, "process");
		perfetto_name_track(perfetto, call, "thread");
	}
	perfetto_emit_call(perfetto, call, call);
}

bool perfetto_print(const char *path, const struct input_options *input, FILE *stream,
		    GError **error)
{
	g_autoptr(Replay) replay = call_replay_open(path, input, error);
	g_autoptr(GString) event = g_string_new(NULL);
	g_autoptr(GHashTable) named_tasks = g_hash_table_new(NULL, NULL);
	struct perfetto perfetto = { .view = &input->view,
				     .replay = replay,
				     .stream = stream,
				     .event = event,
				     .named_tasks = named_tasks };
	const struct call_builder_options options = { .depth = input->view.depth,
						      .max_items = CALL_REPLAY_MAX_ITEMS,
						      .call_ended = perfetto_add_call,
						      .context = &perfetto };

	if (!replay)
		return false;
	fputs("{\"displayTimeUnit\": \"ns\", \"traceEvents\": [", stream);
	if (!call_replay_run(replay, &options, NULL, error))
		return false;
	fputs("\n]}\n", stream);
	replay_log_warnings(replay, NULL);
	return true;
}
