#include "preprocess/rows.h"

#include <dwarf.h>

/*
 * A statement's marker need not lie in the address ranges of its scope, which cover instructions.
 * So a row's line picks the function, and its address only picks among that function's copies.
 */
struct candidate {
	struct source_file *file;
	uint32_t line; /* of the function's declaration */
	struct scope_range at;
};

struct reader {
	struct body *body;
	GArray *candidates; /* by file and line */
	Dwarf_Lines *lines;
	size_t line_count;
	const char *last_name;
	struct source_file *last_file;
	/* The linker dropped code, whose rows count up from 0 and so can land on ours. */
	bool has_dead_rows;
};

static int candidate_compare(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE((uintptr_t)a->file, (uintptr_t)b->file) ?: COMPARE(a->line, b->line);
}

/* How well a copy fits the row that is `view`th at its address. Above 0, the copy is there. */
static int64_t candidate_fit(const struct body *body, const struct candidate *candidate,
			     const struct row *row, uint32_t view)
{
	const struct scope *scope = body_scope(body, candidate->at.scope);
	struct range range = candidate->at.range;
	bool marker = body->has_markers && row->begins;

	if (scope->wraps && row->place.line > candidate->line)
		return INT64_MIN + 1;
	if (marker && scope->depth && scope->entry == row->address)
		return scope->entry_view <= view ? (3LL << 32) + scope->entry_view : 1;
	if (row->address >= range.start && row->address < range.end)
		return (2LL << 32) + scope->depth;
	if (row->address == range.end)
		return (1LL << 32) + scope->depth;
	return row->address > range.end ? (int64_t)(range.end - row->address)
					: (int64_t)(row->address - range.start);
}

static uint32_t innermost_scope(const struct body *body, uint64_t address)
{
	uint32_t scope = 0;

	array_each (struct scope_range, at, body->scope_ranges)
		if (address >= at->range.start && address < at->range.end)
			scope = MAX(scope, at->scope);
	return scope;
}

/* The number of candidates that are declared at or before the row. */
static uint32_t candidates_before(const struct reader *reader, const struct row *row)
{
	struct candidate key = { .file = row->place.file, .line = row->place.line };
	uint32_t low = 0, high = reader->candidates->len;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (candidate_compare(&g_array_index(reader->candidates, struct candidate, middle),
				      &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A lambda or a local class is declared among the lines of another function. */
static bool scope_is_nested(const struct body *body, uint32_t scope)
{
	const char *name = dwarf_diename(&body_scope(body, scope)->die);

	return name && g_str_has_prefix(name, "operator()");
}

/* False if the row cannot be one of this routine's. */
static bool row_assign(const struct reader *reader, struct row *row, uint32_t view)
{
	const struct body *body = reader->body;
	const struct candidate *best = NULL;
	int64_t best_fit = INT64_MIN;

	for (uint32_t i = candidates_before(reader, row); i-- > 0;) {
		const struct candidate *candidate =
			&g_array_index(reader->candidates, struct candidate, i);

		if (candidate->file != row->place.file)
			break;
		if (best && candidate->line != best->line) {
			if (best_fit > 0 ||
			    (body->has_markers && !scope_is_nested(body, best->at.scope)))
				break;
		}

		int64_t fit = candidate_fit(body, candidate, row, view);

		if (fit > best_fit) {
			best = candidate;
			best_fit = fit;
		}
	}
	row->stray = !best;
	row->place.scope = best ? best->at.scope : innermost_scope(body, row->address);
	return !reader->has_dead_rows || best_fit > 0;
}

static uint64_t line_address(const struct reader *reader, size_t index)
{
	Dwarf_Addr address = 0;

	dwarf_lineaddr(dwarf_onesrcline(reader->lines, index), &address);
	return address;
}

static size_t lines_search(const struct reader *reader, uint64_t address)
{
	size_t low = 0, high = reader->line_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (line_address(reader, middle) < address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool row_read(struct reader *reader, size_t index, struct row *row)
{
	Dwarf_Line *line = dwarf_onesrcline(reader->lines, index);
	const char *name = dwarf_linesrc(line, NULL, NULL);
	int number = 0, column = 0;
	bool ends = false;

	dwarf_lineendsequence(line, &ends);
	dwarf_lineno(line, &number);
	dwarf_linecol(line, &column);
	*row = (struct row){ .address = line_address(reader, index) };
	if (ends || !name || number <= 0 || number > MAP_MAX_LINE)
		return !ends;
	if (name != reader->last_name)
		reader->last_file = sources_file(reader->body->sources, reader->body->object,
						 &reader->body->unit, name);
	reader->last_name = name;
	row->place = (struct place){ reader->last_file, number, MAX(column, 0), 0 };
	dwarf_linebeginstatement(line, &row->begins);
	return true;
}

static void range_read(struct reader *reader, const struct range *range)
{
	uint64_t previous = 0;
	uint32_t view = 0;
	struct row row;

	for (size_t i = lines_search(reader, range->start);
	     i < reader->line_count && line_address(reader, i) < range->end; i++) {
		if (!row_read(reader, i, &row))
			continue;
		view = row.address == previous ? view + 1 : 0;
		previous = row.address;
		if (!row.place.file)
			row.place.scope = innermost_scope(reader->body, row.address);
		if (!row.place.file || row_assign(reader, &row, view))
			g_array_append_val(reader->body->rows, row);
	}
}

/* Markers after the last instruction of the function before have our entry's address. */
static void drop_neighbours_rows(struct body *body)
{
	uint32_t first = address_search(body->rows, body->entry), opening = first;
	uint32_t lowest = UINT32_MAX;

	for (uint32_t i = first; i < body->rows->len && body_row(body, i)->address == body->entry;
	     i++) {
		const struct row *row = body_row(body, i);

		if (!row->stray && row->place.file && row->place.line < lowest &&
		    (row->place.scope == 0 || body_scope(body, 0)->wraps)) {
			lowest = row->place.line;
			opening = i;
		}
	}
	if (opening > first)
		g_array_remove_range(body->rows, first, opening - first);
}

/* Without markers GCC makes every row a statement, so a row that is none gives them away. */
static bool unit_has_markers(const struct reader *reader)
{
	Dwarf_Attribute attribute;
	const char *producer = dwarf_formstring(
		dwarf_attr_integrate(&reader->body->unit, DW_AT_producer, &attribute));
	bool begins = true;

	if (!producer || !g_str_has_prefix(producer, "GNU ") ||
	    g_str_has_prefix(producer, "GNU AS"))
		return false;
	for (size_t i = 1; i < reader->line_count; i++) {
		dwarf_linebeginstatement(dwarf_onesrcline(reader->lines, i), &begins);
		if (!begins && line_address(reader, i) == line_address(reader, i - 1))
			return true;
	}
	return false;
}

static bool unit_is_cxx(struct body *body)
{
	int language = dwarf_srclang(&body->unit);

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14;
}

/* In a copy whose only marker is that of its heading, the instructions' rows have to serve. */
static void find_unmarked_scopes(struct body *body)
{
	g_autofree uint32_t *marked_line = g_new0(uint32_t, body->scopes->len);

	array_each (struct scope, scope, body->scopes)
		scope->unmarked = true;
	array_each (struct row, row, body->rows) {
		uint32_t *line = &marked_line[row->place.scope];

		if (row->begins && *line && *line != row->place.line)
			body_scope(body, row->place.scope)->unmarked = false;
		*line = row->begins ? row->place.line : *line;
	}
	array_each (struct row, row, body->rows)
		if (body_scope(body, row->place.scope)->unmarked)
			row->begins |= row->place.file && body_row_describes(body, row);
}

void rows_read(struct body *body)
{
	g_autoptr(GArray) candidates = array_new(struct candidate);
	struct reader reader = { .body = body, .candidates = candidates };

	if (dwarf_getsrclines(&body->unit, &reader.lines, &reader.line_count) != 0 ||
	    !reader.line_count)
		return;
	body->has_markers = unit_has_markers(&reader);
	reader.has_dead_rows = body->object->kind == OBJECT_USER && line_address(&reader, 0) == 0;
	array_each (struct scope_range, at, body->scope_ranges) {
		struct place declared = body_scope(body, at->scope)->declared;

		array_add(struct candidate, candidates, declared.file, declared.line, *at);
	}
	g_array_sort(candidates, candidate_compare);
	array_each (struct range, range, body->ranges)
		range_read(&reader, range);
	drop_neighbours_rows(body);
	if (body->has_markers && unit_is_cxx(body))
		find_unmarked_scopes(body);
}
