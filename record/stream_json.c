/* The JSON format of stream_format.h: an object on each line. */
#include <inttypes.h>

#include "lib/trace/line_json.h"
#include "record/stream_format.h"

static void json_print_line(GString *out, const struct stream_style *style,
			    const struct reading *reading, const char *comm,
			    const struct map_statement *statement, const struct stack *stack)
{
	line_json_append(out, reading, comm, statement, stack, &style->line);
}

static void json_print_hit(GString *out, const struct stream_style *style,
			   const struct reading *reading, struct live *live)
{
	const GPtrArray *lines = line_format_select(&style->line, reading, style->depth);
	const struct stack *stack =
		style->line.stacks ? stacks_of_hit(style->line.stacks, reading, lines) : NULL;

	stream_kernel_stack(style, live, true);
	for (unsigned int i = 0; i < lines->len; i++)
		json_print_line(out, style, reading, live_comm(live, reading->hit.pid),
				lines->pdata[i], i == lines->len - 1 ? stack : NULL);
}

static void json_print_omission(GString *out, int pid, uint64_t count)
{
	g_string_append_printf(out, "{\"pid\": %d, \"omitted\": %" PRIu64 "}\n", pid, count);
}

static void json_print_duration(GString *out, uint64_t nanoseconds)
{
	line_json_add_number(out, "duration_ns", nanoseconds);
}

const struct stream_format stream_format_json = {
	.hit = json_print_hit,
	.line = json_print_line,
	.loss = line_json_append_loss,
	.omission = json_print_omission,
	.duration = json_print_duration,
};
