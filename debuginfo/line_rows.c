#include "debuginfo/line_rows.h"

#include <dwarf.h>

#include "debuginfo/declaration.h"

/*
 * A statement's marker need not lie in the address ranges of its scope, which cover instructions.
 * So a row's line picks the function, and its address only picks among that function's copies.
 */
struct candidate {
	struct source_file *file;
	uint32_t line; /* of the function's declaration */
	struct scope_range at;
};

struct assigner {
	struct function_info *debuginfo;
	struct file_table *table;
	GArray *candidates;    /* by file and line */
	bool ranges_are_exact; /* Go's are, and it may not say where a function is declared */
};

static int candidate_compare(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE((uintptr_t)a->file, (uintptr_t)b->file) ?: COMPARE(a->line, b->line);
}

/* How well a copy fits the row that is `view`th at its address. Above 0, the copy is there. */
static int64_t candidate_fit(const struct function_info *debuginfo,
			     const struct candidate *candidate, const struct row *row,
			     uint32_t view)
{
	const struct scope *scope = function_info_scope(debuginfo, candidate->at.scope);
	struct range range = candidate->at.range;
	bool marker = debuginfo->has_markers && row->begins;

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

static uint32_t innermost_scope(const struct function_info *debuginfo, uint64_t address)
{
	uint32_t scope = 0;

	array_each (struct scope_range, at, debuginfo->scope_ranges)
		if (address >= at->range.start && address < at->range.end)
			scope = MAX(scope, at->scope);
	return scope;
}

/* The number of candidates that are declared at or before the row. */
static uint32_t candidates_before(const struct assigner *assigner, const struct row *row)
{
	struct candidate key = { .file = row->place.file, .line = row->place.line };
	uint32_t low = 0, high = assigner->candidates->len;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (candidate_compare(
			    &g_array_index(assigner->candidates, struct candidate, middle), &key) <=
		    0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A lambda or a local class is declared among the lines of another function. */
static bool scope_is_nested(const struct function_info *debuginfo, uint32_t scope)
{
	const char *name = dwarf_diename(&function_info_scope(debuginfo, scope)->die);

	return name && g_str_has_prefix(name, "operator()");
}

static void row_assign(const struct assigner *assigner, struct row *row, uint32_t view)
{
	const struct function_info *debuginfo = assigner->debuginfo;
	const struct candidate *best = NULL;
	int64_t best_fit = INT64_MIN;

	for (uint32_t i = candidates_before(assigner, row); i-- > 0;) {
		const struct candidate *candidate =
			&g_array_index(assigner->candidates, struct candidate, i);

		if (candidate->file != row->place.file)
			break;
		if (best && candidate->line != best->line) {
			if (best_fit > 0 ||
			    (debuginfo->has_markers && !scope_is_nested(debuginfo, best->at.scope)))
				break;
		}

		int64_t fit = candidate_fit(debuginfo, candidate, row, view);

		if (fit > best_fit) {
			best = candidate;
			best_fit = fit;
		}
	}
	row->stray = !best;
	row->place.scope = best ? best->at.scope : innermost_scope(debuginfo, row->address);
}

static void range_read(const struct assigner *assigner, const struct range *range)
{
	g_autoptr(GArray) lines = array_new(struct line_row);
	uint64_t previous = 0;
	uint32_t view = 0;

	line_program_rows(&assigner->table->program, *range, lines);
	array_each (struct line_row, line, lines) {
		struct source_file *file =
			line->line && line->line <= MAP_MAX_LINE
				? function_info_file(assigner->debuginfo, assigner->table,
						     file_table_entry(assigner->table, line->file))
				: NULL;
		struct row row = { .address = line->address };

		view = row.address == previous ? view + 1 : 0;
		previous = row.address;
		if (file) {
			row.place = (struct place){ file, line->line, line->column, 0 };
			row.begins = line->begins;
		}
		if (file && !assigner->ranges_are_exact)
			row_assign(assigner, &row, view);
		else
			row.place.scope = innermost_scope(assigner->debuginfo, row.address);
		g_array_append_val(assigner->debuginfo->rows, row);
	}
}

/* Markers after the last instruction of the function before have our entry's address. */
static void drop_neighbours_rows(struct function_info *debuginfo)
{
	uint32_t first = address_search(debuginfo->rows, debuginfo->entry), opening = first;
	uint32_t lowest = UINT32_MAX;

	for (uint32_t i = first; i < debuginfo->rows->len &&
				 function_info_row(debuginfo, i)->address == debuginfo->entry;
	     i++) {
		const struct row *row = function_info_row(debuginfo, i);

		if (!row->stray && row->place.file && row->place.line < lowest &&
		    (row->place.scope == 0 || function_info_scope(debuginfo, 0)->wraps)) {
			lowest = row->place.line;
			opening = i;
		}
	}
	if (opening > first)
		g_array_remove_range(debuginfo->rows, first, opening - first);
}

/* Without markers GCC makes every row a statement, so a row that is none gives them away. */
static bool unit_has_markers(const struct assigner *assigner)
{
	Dwarf_Attribute attribute;
	const char *producer = dwarf_formstring(
		dwarf_attr_integrate(&assigner->debuginfo->unit, DW_AT_producer, &attribute));

	return assigner->table->program.has_markers && producer &&
	       g_str_has_prefix(producer, "GNU ") && !g_str_has_prefix(producer, "GNU AS");
}

static bool unit_is_cxx(struct function_info *debuginfo)
{
	int language = dwarf_srclang(&debuginfo->unit);

	return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
	       language == DW_LANG_C_plus_plus_14;
}

/* In a copy whose only marker is that of its heading, the instructions' rows have to serve. */
static void find_unmarked_scopes(struct function_info *debuginfo)
{
	g_autofree uint32_t *marked_line = g_new0(uint32_t, debuginfo->scopes->len);

	array_each (struct scope, scope, debuginfo->scopes)
		scope->unmarked = true;
	array_each (struct row, row, debuginfo->rows) {
		uint32_t *line = &marked_line[row->place.scope];

		if (row->begins && *line && *line != row->place.line)
			function_info_scope(debuginfo, row->place.scope)->unmarked = false;
		*line = row->begins ? row->place.line : *line;
	}
	array_each (struct row, row, debuginfo->rows)
		if (function_info_scope(debuginfo, row->place.scope)->unmarked)
			row->begins |=
				row->place.file && function_info_row_describes(debuginfo, row);
}

void rows_read(struct function_info *debuginfo)
{
	g_autoptr(GArray) candidates = array_new(struct candidate);
	struct assigner assigner = { .debuginfo = debuginfo,
				     .table = file_table_of(debuginfo->object, &debuginfo->unit),
				     .candidates = candidates,
				     .ranges_are_exact = declaration_is_go(&debuginfo->unit) };

	line_program_index(&assigner.table->program, debuginfo->object);
	debuginfo->has_markers = unit_has_markers(&assigner);
	array_each (struct scope_range, at, debuginfo->scope_ranges) {
		struct place declared = function_info_scope(debuginfo, at->scope)->declared;

		array_add(struct candidate, candidates, declared.file, declared.line, *at);
	}
	g_array_sort(candidates, candidate_compare);
	array_each (struct range, range, debuginfo->ranges)
		range_read(&assigner, range);
	drop_neighbours_rows(debuginfo);
	if (debuginfo->has_markers && unit_is_cxx(debuginfo))
		find_unmarked_scopes(debuginfo);
}
