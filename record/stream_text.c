/* The text format of stream_format.h. */
#include <inttypes.h>

#include "lib/trace/probe_cost.h"
#include "record/stream_format.h"

#define HEADER \
	"#           TASK-PID   [CPU]      SECONDS: PATH:LINE:COLUMN FUNCTION: SOURCE VALUES\n"

const struct stack *stream_kernel_stack(const struct stream_style *style, struct live *live,
					bool joined)
{
	struct tep_record *next = style->line.stacks ? live_peek(live) : NULL;

	return next ? stacks_of_record(style->line.stacks,
				       tep_find_event_by_record(live_formats(live), next), next,
				       joined)
		    : NULL;
}

static void text_print_hit(GString *out, const struct stream_style *style,
			   const struct reading *reading, struct live *live)
{
	g_autoptr(GString) line_start = g_string_new("\n");
	size_t before = out->len;

	line_format_task(line_start, live_comm(live, reading->hit.pid), &reading->hit);
	g_string_append(out, line_start->str + 1);
	if (!line_format(out, &style->line, reading, style->depth, line_start->str)) {
		g_string_truncate(out, before);
		return;
	}
	stack_format(out, stream_kernel_stack(style, live, false));
	g_string_append_c(out, '\n');
}

static void text_print_line(GString *out, const struct stream_style *style,
			    const struct reading *reading, const char *comm,
			    const struct map_statement *statement, const struct stack *stack)
{
	line_format_task(out, comm, &reading->hit);
	line_format_statement(out, &style->line, reading, statement);
	stack_format(out, stack);
	g_string_append_c(out, '\n');
}

static void text_print_omission(GString *out, int pid, uint64_t count)
{
	g_string_append_printf(out, "# %" PRIu64 " lines and calls of task %d are left out here\n",
			       count, pid);
}

static void text_print_duration(GString *out, uint64_t nanoseconds)
{
	g_string_append(g_string_truncate(out, out->len - 1), "  [the call took ");
	duration_format(out, nanoseconds);
	g_string_append(out, "]\n");
}

static void text_print_loss(GString *out, const struct tep_record *record)
{
	if (record->missed_events > 0)
		g_string_append_printf(out, "# CPU %d lost %lld events here\n", record->cpu,
				       record->missed_events);
	else
		g_string_append_printf(out, "# CPU %d lost events here, counted above\n",
				       record->cpu);
}

const struct stream_format stream_format_text = {
	.hit = text_print_hit,
	.line = text_print_line,
	.loss = text_print_loss,
	.omission = text_print_omission,
	.duration = text_print_duration,
	.header = HEADER,
};
