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
	return map_routine(map, map_block(map, block)->routine)->symbol;
}

/* `address` stands in for a line where there is none. */
static void append_heading(GString *out, const struct line_style *style, const struct map *map,
			   const struct map_statement *statement, uint64_t address)
{
	const struct map_routine *routine =
		map_routine(map, map_block(map, statement->block)->routine);

	append_colour(out, style, COLOUR_PLACE);
	if (statement->place.file == MAP_NONE) {
		text_append_printable(out, map_object(map, routine->object)->name);
		g_string_append_printf(out, ":0x%" PRIx64, address);
	} else {
		append_line(out, map, &statement->place);
		append_number(out, statement->place.column);
	}
	g_string_append_c(out, ' ');
	append_colour(out, style, COLOUR_FUNCTION);
	text_append_printable(out, place_function(map, &statement->place, statement->block));
	append_colour(out, style, COLOUR_END);
}

static void append_source(GString *out, const struct line_style *style, const struct map *map,
			  const struct map_place *place)
{
	const char *text = style->no_source ? NULL : map_line_text(map, place->file, place->line);
	const struct map_place *call =
		place->scope == MAP_NONE ? NULL : &map_scope(map, place->scope)->call;

	if (text) {
		g_string_append(out, ": ");
		text_append_printable(out, text + strspn(text, " \t\f"));
	}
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

void line_format_place(GString *out, const struct line_style *style, const struct map *map,
		       const struct map_statement *statement)
{
	append_heading(out, style, map, statement, map_block(map, statement->block)->address);
	append_source(out, style, map, &statement->place);
}

void line_format_values(GString *out, const struct line_style *style, const struct reading *reading,
			const struct map_statement *statement)
{
	if (!statement->values.count)
		return;
	append_colour(out, style, COLOUR_VALUE);
	span_each (i, statement->values) {
		const struct map_value *value = map_value(reading->map, i);

		g_string_append_c(out, ' ');
		text_append_printable(out, value->name);
		g_string_append_c(out, '=');
		value_append_text(out, reading, statement, value);
	}
	append_colour(out, style, COLOUR_END);
}

unsigned int line_format(GString *out, const struct line_style *style,
			 const struct reading *reading, int depth, const char *separator)
{
	const struct map *map = reading->map;
	const struct map_site *site = map_site(map, reading->hit.site);
	const GPtrArray *lines = path_tracker_lines(reading->tracker, depth);
	size_t start = out->len;

	for (guint i = 0; i < lines->len; i++) {
		const struct map_statement *statement = lines->pdata[i];

		if (i > 0)
			g_string_append(out, separator);
		if (out->len - start > MAX_HIT_BYTES) {
			g_string_append_printf(out, "(and %u more lines)", lines->len - i);
			break;
		}
		append_heading(out, style, map, statement, site->address);
		if (site->kind == SITE_RETURN)
			g_string_append(out, map_site_is_tail_call(site) ? ": ended in a tail call"
									 : ": returned");
		else
			append_source(out, style, map, &statement->place);
		line_format_values(out, style, reading, statement);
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
