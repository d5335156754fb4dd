/* Prints each outermost call as a tree. */
#include <inttypes.h>
#include <string.h>

#include "annotate/calls/place_text.h"
#include "annotate/calls/tree_rows.h"
#include "annotate/calls/views.h"
#include "annotate/input/call_replay.h"
#include "lib/util/text.h"

#define WIDTH 100
/* Past this, the indentation starts again after the number of levels that it leaves out. */
#define MAX_INDENT_LEVELS 20
#define CLIP_MARK "..."

struct tree {
	const struct view_options *view;
	struct replay *replay;
	struct probe_cost *cost;
	FILE *stream;
	GString *levels;      /* a character for each: ' ' for a call, '|' for a loop */
	uint64_t caller_time; /* as shown, or UINT64_MAX */
	bool has_calls;
};

/* Gives the columns that are left. */
static int tree_indent(const struct tree *tree)
{
	gsize hidden = tree->levels->len / MAX_INDENT_LEVELS * MAX_INDENT_LEVELS;
	int used = hidden ? fprintf(tree->stream, "+%zu ", hidden) : 0;

	for (const char *level = tree->levels->str + hidden; *level; level++)
		used += fprintf(tree->stream, "%c ", *level);
	return WIDTH - CLAMP(used, 0, WIDTH / 2);
}

/* The end of as much of a printable text as fits. */
static const char *text_fit(const char *text, int columns)
{
	for (; *text; text = g_utf8_next_char(text))
		if ((columns -= 1 + g_unichar_iswide(g_utf8_get_char(text))) < 0)
			break;
	return text;
}

static void tree_print_clipped(const struct tree *tree, GString *text)
{
	int columns = tree_indent(tree);

	g_strdelimit(text->str, "\t", ' ');
	if (*text_fit(text->str, columns))
		g_string_append(g_string_truncate(text, text_fit(text->str,
								 columns - (int)strlen(CLIP_MARK)) -
								text->str),
				CLIP_MARK);
	fprintf(tree->stream, "%s\n", text->str);
}

/* Values and results are not cut. They go on further rows, broken at a space if there is one. */
static void tree_print_wrapped(const struct tree *tree, GString *text)
{
	const char *margin = "";

	g_strdelimit(text->str, "\t", ' ');
	for (const char *rest = text->str; *rest; margin = "    ") {
		const char *end = text_fit(rest, tree_indent(tree) - (int)strlen(margin));
		const char *space = *end ? memrchr(rest, ' ', end - rest + 1) : NULL;

		if (space && space > rest)
			end = space;

		int length = (int)(end - rest);

		while (length > 0 && rest[length - 1] == ' ')
			length--;
		fprintf(tree->stream, "%s%.*s\n", margin, length, rest);
		rest = end + strspn(end, " ");
	}
}

static void tree_print_line(const struct tree *tree, const struct call *call,
			    const struct tree_row *row)
{
	const struct call_item *item = row->item;
	const char *path = place_path(tree->view, call->map, item->place.file);
	const char *source = place_source(tree->view, call->map, &item->place);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) values = g_string_new(NULL);

	text_append_printable(text, strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
	g_string_append_printf(text, ":%u", item->place.line);
	if (row->repeats > 1)
		g_string_append_printf(text, " [%" PRIu64 " times]", row->repeats);
	if (*source)
		text_append_printable(g_string_append(text, "  "), source);
	if (item->kind == ITEM_LINE && item->line.saved)
		line_format_values(g_string_append(values, "  //"), &(struct line_style){ 0 },
				   &item->line.saved->reading, item->line.statement);
	if (text->len + values->len + 2 * tree->levels->len < WIDTH) {
		g_string_append(text, values->str);
		g_string_truncate(values, 0);
	}
	tree_print_clipped(tree, text);
	tree_print_wrapped(tree, values);
}

/* Each probe's overhead is an estimate, which must not make a callee outlast its caller. */
static void heading_append_outcome(GString *text, struct tree *tree, const struct call *call)
{
	struct task_clock duration = call_duration(call);
	struct net_time time = probe_cost_subtract(tree->cost, &duration, true);

	if (time.measurable) {
		g_string_append(text, call->entered && call->end == CALL_RETURNED ? "  " : "  >=");
		tree->caller_time = MIN(tree->caller_time, time.total);
		duration_format(text, tree->caller_time);
	}
	if (call->via && tree->levels->len) {
		text_append_printable(g_string_append(text, "  [through "), call->via);
		g_string_append_c(text, ']');
	}
	if (call->inlined)
		g_string_append(text, call->entered ? "  [inlined]" : "  [inlined, goes on]");
	else if (!call->entered && call->items->len && !call->arguments.statement)
		g_string_append(text, "  [start not seen]");
	if (call_end_reason(call) && !(call->inlined && tree->levels->len))
		g_string_append_printf(text, "  [%s]", call_end_reason(call));
}

static void tree_print_heading(struct tree *tree, const struct call *call)
{
	const struct map_function *function = call_function(call);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) result = g_string_new(NULL);

	call_format_entry(text, call);
	if (call_format_result(result, call))
		g_string_append_printf(text, " = %s", result->str);
	if (call->result.saved)
		line_format_other_values(text, &(struct line_style){ 0 },
					 &call->result.saved->reading, call->result.statement,
					 call_result_value(call));
	if (function->file != MAP_NONE && !(call->inlined && tree->levels->len))
		place_append(g_string_append(text, "  "), tree->view, call->map,
			     &(struct map_place){ .file = function->file,
						  .line = function->first_line });
	heading_append_outcome(text, tree, call);
	tree_print_wrapped(tree, text);
}

static void tree_print_rows(struct tree *tree, const struct call *call, const GArray *rows,
			    guint first, guint end);

static void tree_print_nested(struct tree *tree, char level, const struct call *call,
			      const GArray *rows, guint first, guint end)
{
	g_string_append_c(tree->levels, level);
	tree_print_rows(tree, call, rows, first, end);
	g_string_truncate(tree->levels, tree->levels->len - 1);
}

static void tree_print_loop(struct tree *tree, const struct call *call, const GArray *rows,
			    const struct tree_loop *loop)
{
	array_each (struct iteration_group, group, loop->groups) {
		tree_indent(tree);
		if (group->count == loop->iterations)
			fprintf(tree->stream, "[%u iterations like this first one]\n",
				group->count);
		else if (group->count == 1)
			fprintf(tree->stream, "[iteration %u of %u]\n", group->number,
				loop->iterations);
		else
			fprintf(tree->stream, "[iteration %u of %u, and %u more like it]\n",
				group->number, loop->iterations, group->count - 1);
		tree_print_nested(tree, '|', call, rows, group->first_row, group->end_row);
	}
}

static void tree_print_row(struct tree *tree, const struct call *call, const struct tree_row *row)
{
	const struct call_item *item = row->item;

	if (item->kind == ITEM_OMITTED) {
		tree_indent(tree);
		fprintf(tree->stream, "[%" PRIu64 " lines and calls are left out]\n",
			item->omitted);
	} else if (item->kind == ITEM_CALLEE) {
		uint64_t caller_time = tree->caller_time;

		g_string_append_c(tree->levels, ' ');
		tree_print_heading(tree, item->callee);
		tree_print_nested(tree, ' ', item->callee, row->inner, 0, row->inner->len);
		g_string_truncate(tree->levels, tree->levels->len - 1);
		tree->caller_time = caller_time;
	} else {
		tree_print_line(tree, call, row);
	}
}

static void tree_print_rows(struct tree *tree, const struct call *call, const GArray *rows,
			    guint first, guint end)
{
	struct tree_loop loop;

	while (first < end) {
		if (tree_loop_find(rows, first, end, &loop)) {
			tree_print_loop(tree, call, rows, &loop);
			g_array_unref(loop.groups);
			first = loop.end_row;
		}
		tree_print_row(tree, call, &g_array_index(rows, struct tree_row, first++));
	}
}

static void tree_add_call(void *context, struct call *call)
{
	struct tree *tree = context;

	if (call->caller || ferror(tree->stream))
		return;

	g_autoptr(GArray) rows = tree_rows_new(call, tree->view);
	g_autofree char *comm = text_printable(replay_comm(tree->replay, call->pid));
	uint64_t microseconds = (call->start.time + 500) / 1000;

	fprintf(tree->stream, "%s%s-%d at %" PRIu64 ".%06" PRIu64 "%s\n",
		tree->has_calls ? "\n" : "", comm, call->pid, microseconds / G_USEC_PER_SEC,
		microseconds % G_USEC_PER_SEC,
		call->context == CONTEXT_TASK	   ? ""
		: call->context == CONTEXT_SOFTIRQ ? ", in a softirq"
						   : ", in an interrupt");
	tree->has_calls = true;
	tree->caller_time = UINT64_MAX;
	tree_print_heading(tree, call);
	tree_print_nested(tree, ' ', call, rows, 0, rows->len);
}

bool tree_print(const char *path, const struct input_options *input, FILE *stream, GError **error)
{
	g_autoptr(ProbeCost) cost = call_replay_measure(path, input, error);
	g_autoptr(Replay) replay = cost ? call_replay_open(path, input, error) : NULL;
	g_autoptr(GString) levels = g_string_new(NULL);
	struct tree tree = { .view = &input->view,
			     .replay = replay,
			     .cost = cost,
			     .stream = stream,
			     .levels = levels };
	const struct call_builder_options options = { .depth = input->view.depth,
						      .max_items = CALL_REPLAY_MAX_ITEMS,
						      .call_ended = tree_add_call,
						      .context = &tree };

	if (!replay || !call_replay_run(replay, &options, NULL, error))
		return false;
	replay_log_warnings(replay, stream);
	return true;
}
