#include "lib/trace/line_json.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "lib/trace/value.h"

#define OBJECT_END "}\n"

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

void json_append_string(GString *out, const char *text)
{
	json_print(out, json_text(text), 0);
}

static double seconds_of(uint64_t nanoseconds)
{
	uint64_t microseconds = (nanoseconds + 500) / 1000;

	return (double)microseconds / G_USEC_PER_SEC;
}

static void json_print_readable(GString *out, const struct reading *reading,
				const struct map_statement *statement)
{
	g_autoptr(GString) text = g_string_new(NULL);
	bool any = false;

	span_each (i, statement->values) {
		const struct map_value *value = map_value(reading->map, i);

		if (!value_append_readable_json(g_string_truncate(text, 0), reading, statement,
						value))
			continue;
		json_append_string(g_string_append(out, any ? ", " : ", \"readable\": {"),
				   value->name);
		g_string_append_printf(out, ": %s", text->str);
		any = true;
	}
	g_string_append(out, any ? "}" : "");
}

/* Jansson has no numbers above 63 bits, so these do not pass through it. */
void line_json_append_values(GString *out, const struct reading *reading,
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
	json_print_readable(out, reading, statement);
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
static json_t *json_place(const struct reading *reading, const char *comm,
			  const struct map_place *place, const struct line_style *style)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const char *function =
		place->scope != MAP_NONE
			? map_scope_function(map, place->scope)->name
			: map_machine_function(map, map_block(map, site->block)->machine_function)
				  ->symbol;
	const char *text = style->no_source ? NULL : map_line_text(map, place->file, place->line);

	return json_pack(
		"{sf si si so so si si so so* so* so*}", "time", seconds_of(reading->hit.time),
		"cpu", reading->hit.cpu, "pid", reading->hit.pid, "comm", json_text(comm), "path",
		place->file == MAP_NONE ? json_null() : json_text(map_file(map, place->file)->path),
		"line", place->line, "column", place->column, "function", json_text(function),
		"source", text ? json_text(text) : NULL, "return",
		site->kind == SITE_RETURN ? json_true() : NULL, "tail_call",
		map_site_is_tail_call(site) ? json_true() : NULL);
}

void line_json_append(GString *out, const struct reading *reading, const char *comm,
		      const struct map_statement *statement, const struct stack *stack,
		      const struct line_style *style)
{
	g_string_append_c(out, '{');
	json_print(out, json_place(reading, comm, &statement->place, style), JSON_EMBED);
	line_json_append_values(out, reading, statement);
	if (stack)
		json_print_stack(out, stack);
	g_string_append(out, OBJECT_END);
}

void line_json_append_loss(GString *out, const struct tep_record *next)
{
	json_print(out,
		   json_pack("{sf si sI}", "time", seconds_of(next->ts), "cpu", next->cpu, "lost",
			     (json_int_t)MAX(next->missed_events, 0)),
		   0);
	g_string_append_c(out, '\n');
}

static void object_reopen(GString *out, const char *key)
{
	g_string_append_printf(g_string_truncate(out, out->len - strlen(OBJECT_END)),
			       ", \"%s\": ", key);
}

void line_json_add_string(GString *out, const char *key, const char *text)
{
	object_reopen(out, key);
	json_append_string(out, text);
	g_string_append(out, OBJECT_END);
}

void line_json_add_number(GString *out, const char *key, uint64_t number)
{
	object_reopen(out, key);
	g_string_append_printf(out, "%" PRIu64 OBJECT_END, number);
}
