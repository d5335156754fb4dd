/* The path as rows of "PATH:LINE:COLUMN: MESSAGE", for an editor to step through. */
#include "annotate/calls/place_text.h"
#include "annotate/calls/views.h"
#include "annotate/input/call_replay.h"
#include "lib/util/text.h"

struct quickfix {
	const struct view_options *view;
	FILE *stream;
	GString *row;
};

static bool quickfix_begin_row(struct quickfix *quickfix, const struct call *call,
			       const struct map_place *place)
{
	if (place->file == MAP_NONE || !place->line ||
	    place_is_excluded(quickfix->view, call->map, place))
		return false;
	place_append_quickfix(g_string_truncate(quickfix->row, 0), quickfix->view, call->map,
			      place);
	return true;
}

static void quickfix_print_line(struct quickfix *quickfix, const struct call *call,
				const struct call_item *item)
{
	const char *source = place_source(quickfix->view, call->map, &item->place);

	if (!quickfix_begin_row(quickfix, call, &item->place))
		return;
	text_append_printable(quickfix->row, call_function(call)->name);
	if (*source)
		text_append_printable(g_string_append(quickfix->row, ": "), source);
	if (item->line.saved)
		line_format_values(quickfix->row, &(struct line_style){ 0 },
				   &item->line.saved->reading, item->line.statement);
	fprintf(quickfix->stream, "%s\n", quickfix->row->str);
}

static void quickfix_print_call(struct quickfix *quickfix, const struct call *call)
{
	const struct line_hit *entry = &call->arguments, *result = &call->result;

	if (entry->statement && quickfix_begin_row(quickfix, call, &entry->statement->place)) {
		call_format_entry(quickfix->row, call);
		fprintf(quickfix->stream, "%s\n", quickfix->row->str);
	}
	array_each (struct call_item, item, call->items) {
		if (item->kind == ITEM_CALLEE)
			quickfix_print_call(quickfix, item->callee);
		else if (item->kind == ITEM_LINE)
			quickfix_print_line(quickfix, call, item);
	}
	if (!call_result_value(call) ||
	    !quickfix_begin_row(quickfix, call,
				call->line.file != MAP_NONE ? &call->line
							    : &result->statement->place))
		return;
	text_append_printable(quickfix->row, call_function(call)->name);
	call_format_result(g_string_append(quickfix->row, " returned "), call);
	fprintf(quickfix->stream, "%s\n", quickfix->row->str);
}

static void quickfix_add_call(void *context, struct call *call)
{
	if (!call->caller)
		quickfix_print_call(context, call);
}

bool quickfix_print(const char *path, const struct input_options *input, FILE *stream,
		    GError **error)
{
	g_autoptr(Replay) replay = call_replay_open(path, input, error);
	g_autoptr(GString) row = g_string_new(NULL);
	struct quickfix quickfix = { .view = &input->view, .stream = stream, .row = row };
	const struct call_builder_options options = { .depth = input->view.depth,
						      .max_items = CALL_REPLAY_MAX_ITEMS,
						      .call_ended = quickfix_add_call,
						      .context = &quickfix };

	if (!replay || !call_replay_run(replay, &options, NULL, error))
		return false;
	replay_log_warnings(replay, NULL);
	return true;
}
