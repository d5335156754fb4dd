#include "annotate/input/timeline.h"

#include "annotate/input/call_replay.h"
#include "annotate/input/foreign_trace.h"
#include "lib/trace/line_json.h"
#include "lib/util/error.h"

struct timeline_printer {
	struct replay *replay;
	const struct view_options *options;
	FILE *stream;
	GString *rows, *separator;
	struct line_style style;
	int cpu;	  /* of the latest hit */
	GHashTable *held; /* by CPU: a struct held_line */
};

/* The caller of the view says why a write failed. */
static bool printer_write(struct timeline_printer *printer, GError **error)
{
	fwrite(printer->rows->str, 1, printer->rows->len, printer->stream);
	g_string_truncate(printer->rows, 0);
	return !ferror(printer->stream) || fail(error, "cannot write the timeline");
}

/* The separator is a newline and the start of a row. */
static gsize printer_begin_row(struct timeline_printer *printer)
{
	gsize start = printer->rows->len;

	g_string_append(printer->rows, printer->separator->str + 1);
	return start;
}

static void printer_end_row(struct timeline_printer *printer, gsize start, bool is_used)
{
	if (is_used)
		g_string_append_c(printer->rows, '\n');
	else
		g_string_truncate(printer->rows, start);
}

static bool printer_hit(void *context, struct hit_stream *hits, const struct reading *reading,
			GError **error)
{
	struct timeline_printer *printer = context;
	const struct view_options *options = printer->options;
	GString *rows = printer->rows;

	printer->cpu = reading->hit.cpu;
	g_string_assign(printer->separator, "\n");
	line_format_task(printer->separator, replay_comm(printer->replay, reading->hit.pid),
			 &reading->hit);
	for (uint32_t i = 0; options->branches && i < reading->extension->count; i++) {
		gsize start = printer_begin_row(printer);

		printer_end_row(
			printer, start,
			line_format_branch(rows, reading->map, &reading->extension->steps[i]));
	}
	if (options->lines) {
		gsize start = printer_begin_row(printer);
		bool is_used = line_format(rows, &printer->style, reading, options->depth,
					   printer->separator->str);

		if (hits->foreign)
			foreign_append_values(rows, reading);
		printer_end_row(printer, start, is_used);
	}

	return printer_write(printer, error);
}

static void printer_gap(void *context, const struct tep_record *next)
{
	struct timeline_printer *printer = context;
	long long count = next->missed_events;
	int cpu = next->cpu;

	if (count > 0)
		fprintf(printer->stream, "CPU %d: %lld events were lost here\n", cpu, count);
	else
		fprintf(printer->stream, "CPU %d: events were lost here\n", cpu);
}

/* Another CPU's lines may have come between a hit and its stack. */
static void printer_other(void *context, struct tep_event *event, struct tep_record *record)
{
	struct timeline_printer *printer = context;
	const struct stack *stack = stacks_of_record(printer->style.stacks, event, record, false);

	if (!stack)
		return;
	stack_format(printer->rows, stack);
	if (record->cpu != printer->cpu)
		fprintf(printer->stream, "the stack of the last line on CPU %d:\n", record->cpu);
	if (printer->rows->len)
		fprintf(printer->stream, "%s\n", printer->rows->str + 1);
	g_string_truncate(printer->rows, 0);
}

/* The last line of a hit, whose object must have the kernel's stack that comes in a later record.
 */
struct held_line {
	struct saved_reading *saved;
	const struct map_statement *statement;
};

static void held_line_free(void *data)
{
	struct held_line *held = data;

	saved_reading_unref(held->saved);
	g_free(held);
}

static void json_release_line(struct timeline_printer *printer, int cpu, const struct stack *rest)
{
	struct held_line *held = g_hash_table_lookup(printer->held, GINT_TO_POINTER(cpu));

	if (!held)
		return;

	struct stack *stack = &held->saved->stack;
	const struct reading *reading = &held->saved->reading;

	if (rest) {
		g_array_append_vals(stack->callers, rest->callers->data, rest->callers->len);
		stack->cut = rest->cut;
	}
	line_json_append(printer->rows, reading, replay_comm(printer->replay, reading->hit.pid),
			 held->statement, stack, &printer->style);
	g_hash_table_remove(printer->held, GINT_TO_POINTER(cpu));
}

static bool json_hit(void *context, struct hit_stream *hits, const struct reading *reading,
		     GError **error)
{
	struct timeline_printer *printer = context;
	const GPtrArray *lines =
		line_format_select(&printer->style, reading, printer->options->depth);
	const struct stack *stack = stacks_of_hit(printer->style.stacks, reading, lines);
	const struct map_site *site = map_site(reading->map, reading->hit.site);
	bool waits = stack && map_site_object(reading->map, site)->kind != OBJECT_USER;

	json_release_line(printer, reading->hit.cpu, NULL);
	for (guint i = 0; i < lines->len; i++) {
		bool is_last = i == lines->len - 1;

		if (is_last && waits)
			g_hash_table_insert(
				printer->held, GINT_TO_POINTER(reading->hit.cpu),
				g_memdup2(&(struct held_line){ .saved = saved_reading_new(reading,
											  stack),
							       .statement = lines->pdata[i] },
					  sizeof(struct held_line)));
		else
			line_json_append(printer->rows, reading,
					 replay_comm(printer->replay, reading->hit.pid),
					 lines->pdata[i], is_last ? stack : NULL, &printer->style);
	}
	if (hits->foreign && lines->len) {
		g_autoptr(GString) values = g_string_new(NULL);

		foreign_append_values(values, reading);
		if (values->len)
			line_json_add_string(printer->rows, "fields", values->str + 1);
	}
	return printer_write(printer, error);
}

static void json_gap(void *context, const struct tep_record *next)
{
	struct timeline_printer *printer = context;

	line_json_append_loss(printer->rows, next);
	printer_write(printer, NULL);
}

static void json_other(void *context, struct tep_event *event, struct tep_record *record)
{
	struct timeline_printer *printer = context;
	const struct stack *stack = stacks_of_record(printer->style.stacks, event, record, false);

	if (stack)
		json_release_line(printer, record->cpu, stack);
}

static void json_release_all(struct timeline_printer *printer)
{
	g_autoptr(GList) cpus = g_hash_table_get_keys(printer->held);

	for (const GList *cpu = cpus; cpu; cpu = cpu->next)
		json_release_line(printer, GPOINTER_TO_INT(cpu->data), NULL);
	printer_write(printer, NULL);
}

bool timeline_print(const char *path, const struct input_options *input, FILE *stream,
		    GError **error)
{
	g_autoptr(Replay) replay = call_replay_open(path, input, error);
	g_autoptr(GString) rows = g_string_new(NULL);
	g_autoptr(GString) separator = g_string_new(NULL);
	g_autoptr(Stacks) stacks = stacks_new(NULL, NULL);
	g_autoptr(GHashTable) held = g_hash_table_new_full(NULL, NULL, NULL, held_line_free);
	struct timeline_printer printer = { .replay = replay,
					    .options = &input->view,
					    .stream = stream,
					    .rows = rows,
					    .separator = separator,
					    .style = input->view.style,
					    .held = held };
	bool is_json = input->view.format == VIEW_JSON;
	const struct replay_listener listener = { .hit = is_json ? json_hit : printer_hit,
						  .gap = is_json ? json_gap : printer_gap,
						  .other = is_json ? json_other : printer_other,
						  .context = &printer };

	printer.style.stacks = stacks;
	printer.style.implicit = call_filter_narrows(&input->calls);
	if (!replay || !replay_run(replay, &listener, error))
		return false;
	json_release_all(&printer);
	replay_log_warnings(replay, is_json ? NULL : stream);
	return true;
}
