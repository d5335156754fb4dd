/* The JSON format of stream_format.h: an object on each line. */
#include <jansson.h>

#include "lib/trace/value.h"
#include "record/stream_format.h"

static int json_append(const char *text, size_t size, void *out)
{
	g_string_append_len(out, text, (gssize)size);
	return 0;
}

/* Takes the value. Escaping all but ASCII keeps C1 controls off a terminal. */
static void json_print(GString *out, json_t *json, size_t flags)
{
	json_dump_callback(json, json_append, out,
			   flags | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	json_decref(json);
}

static json_t *json_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
}

static double seconds_of(uint64_t nanoseconds)
{
	uint64_t microseconds = (nanoseconds + 500) / 1000;

	return (double)microseconds / G_USEC_PER_SEC;
}

/* Jansson has no numbers above 63 bits, so these do not pass through it. */
static void json_print_values(GString *out, const struct reading *reading,
			      const struct map_statement *statement)
{
	json_t *cut = NULL;

	g_string_append(out, ", \"values\": {");
	span_each (i, statement->values) {
		const struct map_value *value = map_value(reading->map, i);

		g_string_append(out, i > statement->values.first ? ", " : "");
		json_print(out, json_text(value->name), 0);
		g_string_append(out, ": ");
		if (!value_append_json(out, reading, statement, value))
			json_array_append_new(cut ?: (cut = json_array()), json_text(value->name));
	}
	g_string_append_c(out, '}');
	if (cut)
		json_print(g_string_append(out, ", \"values_cut\": "), cut, 0);
}

static void json_print_stack(GString *out, const struct stack *stack)
{
	json_t *callers = json_array();

	array_each (struct caller, caller, stack->callers) {
		g_autofree char *address =
			g_strdup_printf("0x%" G_GINT64_MODIFIER "x", caller->address);

		json_array_append_new(
			callers,
			json_pack("{so? so? si ss* ss* so*}", "function",
				  *caller->function ? json_text(caller->function) : NULL, "path",
				  *caller->path ? json_text(caller->path) : NULL, "line",
				  caller->line, "object", *caller->object ? caller->object : NULL,
				  "address", caller->address ? address : NULL, "inlined",
				  caller->inlined ? json_true() : NULL));
	}
	g_string_append(out, ", ");
	json_print(out, json_pack("{so ss*}", "stack", callers, "stack_cut", stack->cut),
		   JSON_EMBED);
}

/* Code without lines has a null path, and line 0. */
static json_t *json_place(const struct reading *reading, struct live *live,
			  const struct map_place *place)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const char *function =
		place->scope != MAP_NONE
			? map_scope_function(map, place->scope)->name
			: map_routine(map, map_block(map, site->block)->routine)->symbol;
	const char *text = map_line_text(map, place->file, place->line);

	return json_pack(
		"{sf si si so so si si so so* so* so*}", "time", seconds_of(reading->hit.time),
		"cpu", reading->hit.cpu, "pid", reading->hit.pid, "comm",
		json_text(live_comm(live, reading->hit.pid)), "path",
		place->file == MAP_NONE ? json_null() : json_text(map_file(map, place->file)->path),
		"line", place->line, "column", place->column, "function", json_text(function),
		"source", text ? json_text(text) : NULL, "return",
		site->kind == SITE_RETURN ? json_true() : NULL, "tail_call",
		map_site_is_tail_call(site) ? json_true() : NULL);
}

static void json_print_hit(GString *out, const struct stream_style *style,
			   const struct reading *reading, struct live *live)
{
	const GPtrArray *lines = path_tracker_lines(reading->tracker, style->depth);
	const struct stack *stack =
		style->line.stacks ? stacks_of_hit(style->line.stacks, reading, lines) : NULL;

	stream_kernel_stack(style, live, true);
	for (unsigned int i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];

		g_string_append_c(out, '{');
		json_print(out, json_place(reading, live, &statement->place), JSON_EMBED);
		json_print_values(out, reading, statement);
		if (stack && i == lines->len - 1)
			json_print_stack(out, stack);
		g_string_append(out, "}\n");
	}
}

static void json_print_loss(GString *out, const struct tep_record *record)
{
	json_print(out,
		   json_pack("{sf si sI}", "time", seconds_of(record->ts), "cpu", record->cpu,
			     "lost", (json_int_t)MAX(record->missed_events, 0)),
		   0);
	g_string_append_c(out, '\n');
}

const struct stream_format stream_format_json = {
	.hit = json_print_hit,
	.loss = json_print_loss,
};
