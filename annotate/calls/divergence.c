/* Says where the paths of two traces part. */
#include <inttypes.h>

#include "annotate/calls/call_matching.h"
#include "annotate/calls/place_text.h"
#include "annotate/calls/views.h"
#include "annotate/input/call_replay.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/text.h"

/* The compiler may run a few later lines before it tests a condition. */
#define MAX_LINES_SINCE_CONDITION 8

struct compared_trace {
	const char *name;
	struct replay *replay;
	struct call_set *calls;

	/* Where the paths part. The events may be NULL. */
	const struct path_profile *profile;
	const struct path_event *line, *next_line;
	const struct map_condition *condition;
};

struct divergence {
	struct compared_trace traces[2]; /* the second is the base */
	struct call_match match;
};

static void divergence_clear(struct divergence *divergence)
{
	for (size_t i = 0; i < G_N_ELEMENTS(divergence->traces); i++) {
		call_set_free(divergence->traces[i].calls);
		replay_free(divergence->traces[i].replay);
	}
}

typedef struct divergence Divergence;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Divergence, divergence_clear)

static bool trace_read(struct compared_trace *trace, const char *path,
		       const struct input_options *input, GError **error)
{
	trace->name = path;
	trace->calls = call_set_new();
	trace->replay = call_replay_open(path, input, error);
	if (!trace->replay ||
	    !call_replay_run(trace->replay,
			     &(struct call_builder_options){ .depth = input->view.depth,
							     .branches = true,
							     .max_items = CALL_REPLAY_MAX_ITEMS,
							     .call_ended = call_set_add,
							     .context = trace->calls },
			     NULL, error))
		return false;
	if (call_set_dropped(trace->calls))
		log_notice("%s has too many different paths: %" PRIu64 " calls were not compared",
			   path, call_set_dropped(trace->calls));
	return call_set_size(trace->calls) ||
	       fail(error, "there is no call with lines to compare\n"
			   "  record whole functions, without --filter");
}

static bool objects_agree(const struct map *map, const struct map *base, GError **error)
{
	map_each (object, map)
		array_each (struct map_object, other, base->objects)
			if (g_str_equal(object->name, other->name) &&
			    !g_str_equal(object->build_id, other->build_id))
				return fail(
					error,
					"the traces are of different builds of %s, whose branches "
					"do not correspond",
					object->name);
	return true;
}

static bool builds_agree(const struct divergence *divergence, GError **error)
{
	const GPtrArray *ours = replay_streams(divergence->traces[0].replay);
	const GPtrArray *theirs = replay_streams(divergence->traces[1].replay);

	for (guint i = 0; i < ours->len; i++)
		for (guint j = 0; j < theirs->len; j++)
			if (!objects_agree(((struct hit_stream *)ours->pdata[i])->map,
					   ((struct hit_stream *)theirs->pdata[j])->map, error))
				return false;
	return true;
}

static const struct path_event *event_at(const struct path_profile *profile, guint index)
{
	return &g_array_index(profile->events, struct path_event, index);
}

/* The run of the line that holds the branch at `index`, or else the latest line of its call. */
static const struct path_event *line_before(const struct path_profile *profile, guint index,
					    const struct call *call, uint32_t line)
{
	const struct path_event *latest = NULL;

	for (int lines = 0; index-- > 0 && lines < MAX_LINES_SINCE_CONDITION;) {
		const struct path_event *event = event_at(profile, index);

		if (event->call != call || event->item->kind != ITEM_LINE)
			continue;
		if (event->item->place.line == line)
			return event;
		/* A line that never shows is a later one of the latest statement. */
		latest = latest ?: event;
		lines++;
	}
	return latest;
}

static const struct path_event *line_after(const struct path_profile *profile, guint index,
					   const struct path_event *line)
{
	while (++index < profile->events->len) {
		const struct path_event *event = event_at(profile, index);

		if (event->item->kind == ITEM_LINE && event->frame <= line->frame &&
		    (event->call != line->call ||
		     event->item->place.line != line->item->place.line))
			return event;
	}
	return NULL;
}

static void trace_locate(struct compared_trace *trace, const struct path_profile *profile,
			 guint index)
{
	trace->profile = profile;
	if (index == profile->events->len) {
		trace->line = line_before(profile, index, profile->call, 0);
		return;
	}

	const struct path_event *branch = event_at(profile, index);

	trace->condition = map_edge_condition(branch->call->map, branch->item->edge);
	trace->line = line_before(profile, index, branch->call,
				  trace->condition ? trace->condition->place.line
						   : branch->item->place.line)
			      ?: branch;
	trace->next_line = line_after(profile, index, trace->line);
}

static bool divergence_find(struct divergence *divergence, const char *path,
			    const struct input_options *input, GError **error)
{
	struct compared_trace *traces = divergence->traces;
	struct input_options base_input = *input;
	const struct call_match *match = &divergence->match;

	/* `--when '$retval < 0'` picks the call to explain, and must not leave the base empty. */
	base_input.calls = (struct call_filter){ 0 };
	if (!trace_read(&traces[0], path, input, error))
		return false;
	if (!input_check_trace(input->view.base, error) ||
	    !trace_read(&traces[1], input->view.base, &base_input, error)) {
		g_prefix_error(error, "cannot compare with %s: ", input->view.base);
		return false;
	}
	if (!builds_agree(divergence, error))
		return false;
	divergence->match = call_sets_match(traces[0].calls, traces[1].calls,
					    !call_filter_narrows(&input->calls));
	if (!match->has_common_function)
		return fail(error, "%s has no call of the functions that this trace has",
			    input->view.base);
	if (match->profile) {
		trace_locate(&traces[0], match->profile, match->parting.event);
		trace_locate(&traces[1], match->base, match->parting.base_event);
	}
	return true;
}

/* A difference in how long a loop ran is none. */
static const struct path_event *divergence_line(const struct divergence *divergence)
{
	return divergence->match.parting.kind < PARTING_LOOP_LENGTH ? divergence->traces[0].line
								    : NULL;
}

static void append_source(GString *out, const struct view_options *view,
			  const struct path_event *event)
{
	const char *source = place_source(view, event->call->map, &event->item->place);

	if (*source)
		text_append_printable(g_string_append(out, ": "), source);
}

static void append_values(GString *out, const struct path_event *event)
{
	if (event && event->item->kind == ITEM_LINE && event->item->line.saved)
		line_format_values(out, &(struct line_style){ 0 },
				   &event->item->line.saved->reading, event->item->line.statement);
}

static void append_outcome(GString *out, const struct call *call)
{
	g_autoptr(GString) result = g_string_new(NULL);

	call_format_entry(out, call);
	if (call_format_result(result, call))
		g_string_append_printf(out, " = %s", result->str);
	if (call_end_reason(call))
		g_string_append_printf(out, " [%s]", call_end_reason(call));
}

/* One machine branch may test a condition that the two runs name differently. */
static bool conditions_are_opposite(const struct divergence *divergence)
{
	const struct map_condition *a = divergence->traces[0].condition;
	const struct map_condition *b = divergence->traces[1].condition;

	return a && b && a->value != b->value && a->place.line == b->place.line &&
	       a->place.column == b->place.column;
}

static void append_trace(GString *out, const struct divergence *divergence,
			 const struct compared_trace *trace, const struct view_options *view)
{
	const struct call *call = trace->profile->call;
	g_autoptr(GString) values = g_string_new(NULL);
	uint64_t microseconds = (call->start.time + 500) / 1000;

	text_append_printable(g_string_append_c(out, '\n'), trace->name);
	text_append_printable(g_string_append(out, ": "), replay_comm(trace->replay, call->pid));
	g_string_append_printf(out, "-%d at %" PRIu64 ".%06" PRIu64 "\n  call       ", call->pid,
			       microseconds / G_USEC_PER_SEC, microseconds % G_USEC_PER_SEC);
	append_outcome(out, call);
	if (trace->line && trace->line->call != call &&
	    (trace->line->call->arguments.saved || trace->line->call->result.saved))
		append_outcome(g_string_append(out, "\n  in         "), trace->line->call);
	if (conditions_are_opposite(divergence))
		g_string_append_printf(out, "\n  condition  %s, at column %u",
				       trace->condition->value ? "true" : "false",
				       trace->condition->place.column);
	append_values(values, trace->line);
	if (values->len)
		g_string_append_printf(out, "\n  values    %s", values->str);
	if (trace->next_line) {
		place_append(g_string_append(out, "\n  next line  "), view, call->map,
			     &trace->next_line->item->place);
		append_source(out, view, trace->next_line);
	}
	g_string_append_c(out, '\n');
}

static void divergence_write_text(GString *out, const struct divergence *divergence,
				  const struct view_options *view)
{
	const struct path_event *line = divergence_line(divergence);
	const struct call_match *match = &divergence->match;

	if (!line) {
		g_string_append_printf(
			out, "The paths do not part: each call ran as one of the base did%s.\n",
			match->profile ? ", but for the lengths of its loops" : "");
		return;
	}
	g_string_append(
		out,
		match->parting.kind == PARTING_RESULT
			? "No traced condition went the other way, but the results differ after\n  "
			: "The paths part at\n  ");
	place_append(out, view, line->call->map, &line->item->place);
	text_append_printable(g_string_append_c(out, ' '), call_function(line->call)->name);
	append_source(out, view, line);
	g_string_append_c(out, '\n');
	for (size_t i = 0; i < G_N_ELEMENTS(divergence->traces); i++)
		append_trace(out, divergence, &divergence->traces[i], view);
	if (match->others)
		g_string_append_printf(out,
				       "\n%u other path%s not in the base either. --when chooses "
				       "which call to compare.\n",
				       match->others, match->others == 1 ? " is" : "s are");
}

static void divergence_write_quickfix(GString *out, const struct divergence *divergence,
				      const struct view_options *view)
{
	const struct path_event *line = divergence_line(divergence);

	if (!line)
		return;
	place_append_quickfix(out, view, line->call->map, &line->item->place);
	text_append_printable(g_string_append(out, "the paths part in "),
			      call_function(line->call)->name);
	append_source(out, view, line);
	g_string_append_c(out, '\n');
	for (size_t i = 0; i < G_N_ELEMENTS(divergence->traces); i++) {
		const struct compared_trace *trace = &divergence->traces[i];

		if (!trace->next_line)
			continue;
		place_append_quickfix(out, view, trace->next_line->call->map,
				      &trace->next_line->item->place);
		text_append_printable(g_string_append(out, "next in "), trace->name);
		append_source(out, view, trace->next_line);
		g_string_append_c(out, '\n');
	}
}

bool divergence_print(const char *path, const struct input_options *input, FILE *stream,
		      GError **error)
{
	g_auto(Divergence) divergence = { 0 };
	g_autoptr(GString) out = g_string_new(NULL);

	if (!divergence_find(&divergence, path, input, error))
		return false;
	(input->view.format == VIEW_QUICKFIX ? divergence_write_quickfix : divergence_write_text)(
		out, &divergence, &input->view);
	fputs(out->str, stream);
	for (size_t i = 0; i < G_N_ELEMENTS(divergence.traces); i++)
		replay_log_warnings(divergence.traces[i].replay, NULL);
	return true;
}

static struct divergence_side side_describe(const struct divergence *divergence,
					    const struct compared_trace *trace,
					    const struct view_options *view,
					    struct coverage *coverage)
{
	const struct path_event *next = trace->next_line;
	g_autoptr(GString) call = g_string_new(NULL);
	g_autoptr(GString) values = g_string_new(NULL);

	append_outcome(call, trace->profile->call);
	append_values(values, trace->line);
	return (struct divergence_side){
		.trace = coverage_intern(coverage, trace->name),
		.call = coverage_intern(coverage, call->str),
		.way = !conditions_are_opposite(divergence) ? ""
		       : trace->condition->value	    ? "true"
							    : "false",
		.values = coverage_intern(coverage, g_strchug(values->str)),
		.next_path = coverage_intern(
			coverage,
			next ? place_path(view, next->call->map, next->item->place.file) : ""),
		.next_line = next ? next->item->place.line : 0,
	};
}

bool divergence_add(const char *path, const struct input_options *input, struct coverage *coverage,
		    GError **error)
{
	g_auto(Divergence) divergence = { 0 };

	if (!divergence_find(&divergence, path, input, error))
		return false;

	const struct path_event *line = divergence_line(&divergence);

	coverage->divergence.sought = true;
	if (!line)
		return true;
	coverage->divergence = (struct coverage_divergence){
		.sought = true,
		.path = coverage_intern(coverage, place_path(&input->view, line->call->map,
							     line->item->place.file)),
		.line = line->item->place.line,
		.column = conditions_are_opposite(&divergence)
				  ? divergence.traces[0].condition->place.column
				  : 0,
		.function = coverage_intern(coverage, call_function(line->call)->name),
		.here = side_describe(&divergence, &divergence.traces[0], &input->view, coverage),
		.base = side_describe(&divergence, &divergence.traces[1], &input->view, coverage),
	};
	return true;
}
