#include "annotate/input/timeline.h"

#include <errno.h>

#include "annotate/input/foreign_trace.h"
#include "lib/util/error.h"
#include "lib/util/log.h"

struct timeline_printer {
	struct replay *replay;
	const struct timeline_options *options;
	FILE *stream;
	GString *rows, *separator;
	struct line_style style;
	bool reader_left;
	int cpu; /* of the latest hit */
};

static bool printer_fail(struct timeline_printer *printer, GError **error)
{
	printer->reader_left = errno == EPIPE;
	return fail(error, "cannot write the timeline: %s", g_strerror(errno));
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
	const struct timeline_options *options = printer->options;
	GString *rows = printer->rows;

	printer->cpu = reading->hit.cpu;
	g_string_assign(printer->separator, "\n");
	line_format_task(printer->separator, replay_comm(printer->replay, reading->hit.pid),
			 &reading->hit);
	for (uint32_t i = 0; options->branches && i < reading->stride->count; i++) {
		gsize start = printer_begin_row(printer);

		printer_end_row(printer, start,
				line_format_branch(rows, reading->map, &reading->stride->steps[i]));
	}
	if (options->lines) {
		gsize start = printer_begin_row(printer);
		bool is_used = line_format(rows, &printer->style, reading, options->depth,
					   printer->separator->str);

		if (hits->foreign)
			foreign_append_values(rows, reading);
		printer_end_row(printer, start, is_used);
	}

	bool written = fwrite(rows->str, 1, rows->len, printer->stream) == rows->len;

	g_string_truncate(rows, 0);
	return written || printer_fail(printer, error);
}

static void printer_gap(void *context, int cpu, long long count)
{
	struct timeline_printer *printer = context;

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

static void printer_warn(struct timeline_printer *printer)
{
	const GPtrArray *streams = replay_streams(printer->replay);
	g_autoptr(Coverage) coverage = coverage_new();

	for (guint i = 0; i < streams->len; i++)
		flow_free(path_tracker_finish(((struct hit_stream *)streams->pdata[i])->tracker));
	replay_describe(printer->replay, coverage);

	g_auto(GStrv) warnings = coverage_warnings(coverage);

	if (coverage->lost)
		fprintf(printer->stream, "warning: %s\n", warnings[0]);
	fflush(printer->stream);
	for (char **warning = warnings; *warning; warning++)
		log_notice("%s", *warning);
}

bool timeline_print(struct replay *replay, const struct timeline_options *options, FILE *stream,
		    GError **error)
{
	g_autoptr(GString) rows = g_string_new(NULL);
	g_autoptr(GString) separator = g_string_new(NULL);
	g_autoptr(Stacks) stacks = stacks_new(NULL, NULL);
	struct timeline_printer printer = { replay,    options,	       stream, rows,
					    separator, options->style, false,  0 };

	printer.style.stacks = stacks;

	bool done = replay_run(
		replay,
		&(struct replay_listener){ printer_hit, printer_gap, &printer, printer_other },
		error);

	if (done && fflush(stream) != 0)
		done = printer_fail(&printer, error);
	if (done)
		printer_warn(&printer);
	else
		fflush(stream);
	if (printer.reader_left)
		g_clear_error(error);
	return done || printer.reader_left;
}
