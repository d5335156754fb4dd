#include "lib/trace/line_format.h"

#include <inttypes.h>
#include <string.h>

#include "lib/trace/value.h"
#include "lib/util/error.h"
#include "lib/util/text.h"

#define COLOUR_PLACE "\033[35m"
#define COLOUR_FUNCTION "\033[33m"
#define COLOUR_VALUE "\033[36m"
#define COLOUR_ASIDE "\033[2m"
#define COLOUR_END "\033[m"

/* The search for the line that an edge leads to gives up after this many blocks without one. */
#define MAX_SILENT_BLOCKS 8
/* A hostile map could make one hit print more than there is memory for. */
#define MAX_HIT_BYTES (1 << 20)

static void append_colour(GString *out, const struct line_style *style, const char *colour)
{
	if (style->colour)
		g_string_append(out, colour);
}

/* printf() would take most of the time of a line. */
static void append_number(GString *out, uint32_t number)
{
	char digits[12], *first = digits + sizeof(digits);

	do
		*--first = (char)('0' + number % 10);
	while (number /= 10);
	*--first = ':';
	g_string_append_len(out, first, digits + sizeof(digits) - first);
}

static void append_line(GString *out, const struct map *map, const struct map_place *place)
{
	text_append_printable(out,
			      place->file == MAP_NONE ? "?" : map_file(map, place->file)->path);
	append_number(out, place->line);
}

static const char *place_function(const struct map *map, const struct map_place *place,
				  uint32_t block)
{
	if (place->scope != MAP_NONE)
		return map_scope_function(map, place->scope)->name;
	return map_machine_function(map, map_block(map, block)->machine_function)->symbol;
}

/*
 * `address` stands in for a line where there is none. Only a line that ran has a column, so that
 * a search for "PATH:LINE:" finds its runs and nothing else.
 */
static void append_heading(GString *out, const struct line_style *style, const struct map *map,
			   const struct map_place *place, uint32_t block, uint64_t address,
			   bool with_column)
{
	const struct map_machine_function *machine_function =
		map_machine_function(map, map_block(map, block)->machine_function);

	append_colour(out, style, COLOUR_PLACE);
	if (place->file == MAP_NONE) {
		text_append_printable(out, map_object(map, machine_function->object)->name);
		g_string_append_printf(out, ":0x%" PRIx64, address);
	} else {
		append_line(out, map, place);
		if (with_column)
			append_number(out, place->column);
	}
	g_string_append_c(out, ' ');
	append_colour(out, style, COLOUR_FUNCTION);
	text_append_printable(out, place_function(map, place, block));
	append_colour(out, style, COLOUR_END);
}

static void append_inlining(GString *out, const struct line_style *style, const struct map *map,
			    const struct map_place *place)
{
	const struct map_place *call =
		place->scope == MAP_NONE ? NULL : &map_scope(map, place->scope)->call;

	if (!call || call->scope == MAP_NONE)
		return;
	append_colour(out, style, COLOUR_ASIDE);
	g_string_append(out, "  [inlined in ");
	text_append_printable(out, map_scope_function(map, call->scope)->name);
	if (call->file != MAP_NONE) {
		g_string_append(out, " at ");
		append_line(out, map, call);
	}
	g_string_append_c(out, ']');
	append_colour(out, style, COLOUR_END);
}

static void append_source(GString *out, const struct line_style *style, const struct map *map,
			  const struct map_place *place)
{
	const char *text = style->no_source ? NULL : map_line_text(map, place->file, place->line);

	if (text) {
		g_string_append(out, ": ");
		text_append_printable(out, text + strspn(text, " \t\f"));
	}
	append_inlining(out, style, map, place);
}

void line_format_place(GString *out, const struct line_style *style, const struct map *map,
		       const struct map_statement *statement)
{
	append_heading(out, style, map, &statement->place, statement->block,
		       map_block(map, statement->block)->address, true);
	append_source(out, style, map, &statement->place);
}

/* The members of a string such as Rust's &str are only for JSON: text shows the string. */
static bool value_is_in_string(const struct map *map, const struct map_statement *statement,
			       uint32_t index)
{
	const struct map_value *value = map_value(map, index);

	for (uint32_t i = statement->values.first; !*value->expression && i < index; i++) {
		const struct map_value *whole = map_value(map, i);

		if (g_str_has_prefix(value->name, whole->name) &&
		    value->name[strlen(whole->name)] == '.')
			return whole->type == MAP_NONE || *whole->absence ||
			       map_type(map, whole->type)->flags & TYPE_COUNTED;
	}
	return false;
}

static void append_value(GString *out, const struct reading *reading,
			 const struct map_statement *statement, const struct map_value *value)
{
	text_append_printable(out, value->name);
	g_string_append_c(out, '=');
	value_append_text(out, reading, statement, value);
}

void line_format_other_values(GString *out, const struct line_style *style,
			      const struct reading *reading, const struct map_statement *statement,
			      const struct map_value *shown)
{
	if (statement->values.count <= (shown != NULL))
		return;
	append_colour(out, style, COLOUR_VALUE);
	span_each (i, statement->values)
		if (map_value(reading->map, i) != shown &&
		    !value_is_in_string(reading->map, statement, i))
			append_value(g_string_append_c(out, ' '), reading, statement,
				     map_value(reading->map, i));
	append_colour(out, style, COLOUR_END);
}

void line_format_values(GString *out, const struct line_style *style, const struct reading *reading,
			const struct map_statement *statement)
{
	line_format_other_values(out, style, reading, statement, NULL);
}

void line_format_arguments(GString *out, const struct line_style *style,
			   const struct reading *reading, const struct map_statement *statement)
{
	g_string_append_c(out, '(');
	span_each (i, statement->values) {
		if (value_is_in_string(reading->map, statement, i))
			continue;
		g_string_append(out, i > statement->values.first ? ", " : "");
		append_colour(out, style, COLOUR_VALUE);
		append_value(out, reading, statement, map_value(reading->map, i));
		append_colour(out, style, COLOUR_END);
	}
	g_string_append_c(out, ')');
}

bool statement_is_heading(const struct map *map, const struct map_statement *statement)
{
	const struct map_place *place = &statement->place;

	if (!(statement->flags & STATEMENT_ENTERS) || place->file == MAP_NONE)
		return false;

	const char *text = map_line_text(map, place->file, place->line);

	if (!text || strchr(text, ';'))
		return false;
	return place->line == map_scope_function(map, place->scope)->first_line ||
	       g_str_equal(text + strspn(text, " \t"), "{");
}

/* What a return shows as the result: a value of $retval that has no name of its own. */
static const struct map_value *unnamed_result(const struct map *map, const struct map_site *site,
					      const struct map_statement *statement)
{
	span_each (i, statement->values) {
		const struct map_value *value = map_value(map, i);

		if (g_str_has_prefix(value->name, "arg") && g_ascii_isdigit(value->name[3]) &&
		    (strstr(value->expression, VALUE_RESULT_NAME) ||
		     value_is_result(map, site, value)))
			return value;
	}
	return NULL;
}

static void append_return(GString *out, const struct line_style *style,
			  const struct reading *reading, const struct map_statement *statement)
{
	const struct map_site *site = map_site(reading->map, reading->hit.site);
	const struct map_value *result = unnamed_result(reading->map, site, statement);

	g_string_append(out, map_site_is_tail_call(site) ? ": ended in a tail call" : ": returned");
	if (result && !map_site_is_tail_call(site)) {
		append_colour(g_string_append_c(out, ' '), style, COLOUR_VALUE);
		value_append_text(out, reading, statement, result);
		append_colour(out, style, COLOUR_END);
	}
	line_format_other_values(out, style, reading, statement, result);
}

/* Without text, an entry is its function and its values already. */
static bool shows_as_call(const struct line_style *style, const struct map *map,
			  const struct map_site *site, const struct map_statement *statement)
{
	const struct map_place *place = &statement->place;

	if (!(statement->flags & STATEMENT_ENTERS) || style->no_source ||
	    !map_line_text(map, place->file, place->line))
		return false;

	bool is_prototype = place->line == map_scope_function(map, place->scope)->first_line;

	return (site->kind == SITE_POINT && is_prototype) ||
	       (statement_is_heading(map, statement) && (statement->values.count || is_prototype));
}

void line_format_statement(GString *out, const struct line_style *style,
			   const struct reading *reading, const struct map_statement *statement)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);

	append_heading(out, style, map, &statement->place, statement->block, site->address,
		       !(site->flags & SITE_IMPLICIT));
	if (site->kind == SITE_RETURN) {
		append_return(out, style, reading, statement);
	} else if (shows_as_call(style, map, site, statement)) {
		text_append_printable(g_string_append(out, ": "),
				      map_scope_function(map, statement->place.scope)->name);
		line_format_arguments(out, style, reading, statement);
		append_inlining(out, style, map, &statement->place);
	} else {
		append_source(out, style, map, &statement->place);
		line_format_values(out, style, reading, statement);
	}
}

const GPtrArray *line_format_select(const struct line_style *style, const struct reading *reading,
				    int depth)
{
	return (style->implicit ? path_tracker_all_lines : path_tracker_lines)(reading->tracker,
									       depth);
}

unsigned int line_format(GString *out, const struct line_style *style,
			 const struct reading *reading, int depth, const char *separator)
{
	const GPtrArray *lines = line_format_select(style, reading, depth);
	size_t start = out->len;

	for (guint i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];

		if (i > 0)
			g_string_append(out, separator);
		if (out->len - start > MAX_HIT_BYTES) {
			g_string_append_printf(out, "(and %u more lines)", lines->len - i);
			break;
		}
		line_format_statement(out, style, reading, statement);
	}
	if (style->stacks)
		stack_format(out, stacks_of_hit(style->stacks, reading, lines));
	return lines->len;
}

/* A place in a helper from another file, such as likely(), stands for the line that uses it. */
static struct map_place place_lift(const struct map *map, struct map_place place)
{
	struct map_place outermost = place;

	while (outermost.scope != MAP_NONE &&
	       map_scope(map, outermost.scope)->call.scope != MAP_NONE)
		outermost = map_scope(map, outermost.scope)->call;
	while (place.file != outermost.file)
		place = map_scope(map, place.scope)->call;
	return place;
}

struct map_place line_after_edge(const struct map *map, uint32_t edge)
{
	const struct map_block *block = NULL;

	for (int i = 0; i < MAX_SILENT_BLOCKS; i++) {
		block = map_block(map, map_edge(map, edge)->to);
		span_each (j, block->statements) {
			const struct map_statement *statement = map_statement(map, j);

			if (!(statement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED)) &&
			    (statement->edge == MAP_NONE || statement->edge == edge) &&
			    statement_is_within(map, statement, DEPTH_SAME_FILE))
				return statement->place;
		}
		if (block->edges.count != 1)
			break;
		edge = block->edges.first;
	}
	return place_lift(map, block->exit);
}

bool line_format_branch(GString *out, const struct map *map, const struct step *step)
{
	if (step->edge == MAP_NONE)
		return false;

	const struct map_edge *edge = map_edge(map, step->edge);
	const struct map_block *from = map_block(map, edge->from);

	if (from->end != END_BRANCHES || edge->kind == EDGE_FAULT)
		return false;

	struct map_place source = place_lift(map, from->exit);
	struct map_place target = line_after_edge(map, step->edge);

	append_line(out, map, &source);
	g_string_append_c(out, ' ');
	text_append_printable(out, place_function(map, &source, edge->from));
	g_string_append(out, " -> ");
	append_line(out, map, &target);
	g_string_append(out, edge->kind == EDGE_JUMP ? " taken" : " not taken");
	return true;
}

/* The last outcome of a condition among the hit's steps, or NULL. */
static const struct map_condition *path_condition(const struct reading *reading, GHashTable *cache)
{
	const struct map *map = reading->map;

	for (uint32_t i = reading->extension->count; i-- > 0;) {
		uint32_t edge = reading->extension->steps[i].edge;
		void *condition;

		if (edge == MAP_NONE || map_block(map, map_edge(map, edge)->from)->edges.count < 2)
			continue;
		if (!g_hash_table_lookup_extended(cache, map_edge(map, edge), NULL, &condition)) {
			condition = (void *)map_edge_condition(map, edge);
			g_hash_table_insert(cache, map_edge(map, edge), condition);
		}
		if (condition)
			return condition;
	}
	return NULL;
}

static void append_activity(GString *out, const struct map *map, const struct map_site *site,
			    const struct path_extension *path)
{
	const struct map_block *block = map_block(map, site->block);
	uint32_t edge = path->count ? path->steps->edge : MAP_NONE;
	const struct map_block *from =
		edge == MAP_NONE ? NULL : map_block(map, map_edge(map, edge)->from);
	bool calls = block->end == END_CALLS || block->end == END_TAIL_CALLS;

	if (site->kind != SITE_BLOCK) {
		g_string_append(out, site->kind == SITE_RETURN
					     ? "(a probe that watches for its return)"
					     : "(goes on)");
	} else if (calls && *block->callee) {
		text_append_printable(g_string_append(out, "(goes on, and calls "), block->callee);
		g_string_append_c(out, ')');
	} else if (from && from->end == END_CALLS && *from->callee) {
		text_append_printable(g_string_append(out, "(goes on after "), from->callee);
		g_string_append_c(out, ')');
	} else {
		g_string_append(out, block->end == END_RETURNS ? "(returns)" : "(goes on)");
	}
}

void line_format_continuation(GString *out, const struct line_style *style,
			      const struct reading *reading, GHashTable *conditions)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const struct map_block *block = map_block(map, site->block);
	const struct map_condition *condition = path_condition(reading, conditions);
	struct map_place place = condition ? condition->place : path_tracker_line(reading->tracker);

	if (reading->extension->outside) {
		g_string_append(out, "(not under a named function)");
		return;
	}
	if (place.file == MAP_NONE || !place.line)
		place = place_lift(map, block->exit);
	append_heading(out, style, map, &place, site->block, site->address, false);
	g_string_append(out, ": ");
	append_colour(out, style, COLOUR_ASIDE);
	if (condition)
		g_string_append_printf(out, "(the condition at column %u was %s)", place.column,
				       condition->value ? "true" : "false");
	else
		append_activity(out, map, site, reading->extension);
	append_colour(out, style, COLOUR_END);
}

bool line_parse_depth(const char *text, int *depth, GError **error)
{
	guint64 levels;

	if (g_str_equal(text, "file"))
		*depth = DEPTH_SAME_FILE;
	else if (g_str_equal(text, "all"))
		*depth = G_MAXINT;
	else if (g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &levels, NULL))
		*depth = (int)levels;
	else
		return fail_usage(error, "'%s' is not file, all or a number of levels", text);
	return true;
}

void line_format_task(GString *out, const char *comm, const struct hit *hit)
{
	g_autofree char *name = text_printable(comm);
	uint64_t microseconds = hit->time / 1000 + (hit->time % 1000 >= 500);

	g_string_append_printf(out, "%16s-%-5d [%03d] %5" PRIu64 ".%06" PRIu64 ": ", name, hit->pid,
			       hit->cpu, microseconds / G_USEC_PER_SEC,
			       microseconds % G_USEC_PER_SEC);
}
