/*
 * lcov's tracefile. From 2.0 it refuses comments, and from 2.2 any function or branch that
 * disagrees with the lines around it, so the few that do are left out.
 */
#include <inttypes.h>

#include "annotate/coverage/outcomes.h"
#include "annotate/formats/writers.h"
#include "lib/util/text.h"

struct tracefile {
	GString *out;
	bool end_lines; /* lcov 2 wants a function's, and lcov 1 would take it for the name */
	const char *test_name;
};

struct function_record {
	const struct coverage_function *function;
	uint32_t start, end;
};

static void append_record(GString *out, const char *start, const char *text)
{
	g_string_append(out, start);
	text_append_printable(out, text);
	g_string_append_c(out, '\n');
}

/* The first line in the range that is hit, or else that is hit or missed; 0 if there is none. */
static uint32_t first_line_in(const struct coverage_file *file, uint32_t first, uint32_t last,
			      bool only_hit)
{
	for (guint i = coverage_seek(file->lines, first); i < file->lines->len; i++) {
		const struct coverage_line *line =
			&g_array_index(file->lines, struct coverage_line, i);

		if (line->line > last)
			break;
		if (only_hit ? line->hits.state == STATE_HIT : hit_count_is_judged(&line->hits))
			return line->line;
	}
	return 0;
}

/* lcov wants a counted line where a function starts. */
static GArray *function_records(const struct coverage_file *file)
{
	GArray *records = array_new(struct function_record);

	array_each (struct coverage_function, function, file->functions) {
		uint32_t start =
			first_line_in(file, function->first_line, function->last_line, false);

		if (start && hit_count_is_judged(&function->hits))
			array_add(struct function_record, records, .function = function,
				  .start = start, .end = function->last_line);
	}
	return records;
}

/*
 * lcov takes functions that start on one line for aliases, with one end. Where no end is given, it
 * takes a function to last until the next starts. So this works from the last to the first.
 */
static void function_records_reconcile(GArray *array, const struct coverage_file *file,
				       bool end_lines)
{
	uint32_t next_start = UINT32_MAX;

	for (guint end = array->len, first; end; end = first) {
		struct function_record *records = (struct function_record *)(void *)array->data;
		uint32_t start = records[end - 1].start, last_line = start;
		bool called = false;

		for (first = end; first && records[first - 1].start == start; first--) {
			called |= records[first - 1].function->hits.count > 0;
			last_line = MAX(last_line, records[first - 1].end);
		}
		for (guint i = first; i < end; i++)
			records[i].end = last_line;
		if (called ==
		    !!first_line_in(file, start, end_lines ? last_line : next_start - 1, true))
			next_start = start;
		else
			g_array_remove_range(array, first, end - first);
	}
}

static void lcov_functions(const struct tracefile *tracefile, const struct coverage_file *file)
{
	g_autoptr(GArray) records = function_records(file);
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) counts = g_string_new(NULL);
	GString *out = tracefile->out;
	unsigned int hit = 0;

	function_records_reconcile(records, file, tracefile->end_lines);
	array_each (struct function_record, record, records) {
		const struct coverage_function *function = record->function;
		g_autoptr(GString) name = g_string_new(function->name);

		/* A comma ends a name, and overloads would be taken for one function. */
		g_string_replace(name, ",", ";", 0);
		if (!g_hash_table_add(names, (char *)function->name))
			g_string_append_printf(name, "@%u", function->first_line);
		g_string_append_printf(out, "FN:%u", record->start);
		if (tracefile->end_lines)
			g_string_append_printf(out, ",%u", record->end);
		append_record(out, ",", name->str);
		g_string_append_printf(counts, "FNDA:%" PRIu64, function->hits.count);
		append_record(counts, ",", name->str);
		hit += function->hits.state == STATE_HIT;
	}
	g_string_append_printf(out, "%sFNF:%u\nFNH:%u\n", counts->str, records->len, hit);
}

static void lcov_line_branches(GString *out, const struct coverage_file *file,
			       const struct coverage_line *line, unsigned int *found,
			       unsigned int *hit)
{
	g_autoptr(GArray) outcomes = line_outcomes(file, line->line);
	unsigned int taken = 0, group = 0, number = 0;

	array_each (struct outcome_count, outcome, outcomes)
		taken += outcome->hits.state == STATE_HIT;
	if (!taken != !line->hits.count)
		return;
	array_each (struct outcome_count, outcome, outcomes) {
		number = outcome->group == group ? number : 0;
		group = outcome->group;
		g_string_append_printf(out, "BRDA:%u,%u,%u,", line->line, group, number++);
		if (taken)
			g_string_append_printf(out, "%" PRIu64 "\n", outcome->hits.count);
		else
			g_string_append(out, "-\n");
	}
	*found += outcomes->len;
	*hit += taken;
}

static void lcov_file(const struct tracefile *tracefile, const struct coverage_file *file)
{
	GString *out = tracefile->out;
	struct totals totals = { 0 };
	unsigned int branches = 0, branches_hit = 0;

	totals_add(&totals, file, 0, UINT32_MAX);
	if (!totals_judged(totals.lines))
		return;
	append_record(out, "TN:", tracefile->test_name);
	append_record(out, "SF:", file->path);
	lcov_functions(tracefile, file);
	array_each (struct coverage_line, line, file->lines)
		if (hit_count_is_judged(&line->hits))
			lcov_line_branches(out, file, line, &branches, &branches_hit);
	g_string_append_printf(out, "BRF:%u\nBRH:%u\n", branches, branches_hit);
	array_each (struct coverage_line, line, file->lines)
		if (hit_count_is_judged(&line->hits))
			g_string_append_printf(out, "DA:%u,%" PRIu64 "\n", line->line,
					       line->hits.count);
	g_string_append_printf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\nend_of_record\n",
			       totals_judged(totals.lines), totals.lines[STATE_HIT]);
}

/* The test's name is the only place for a warning. */
static void tracefile_write(GString *out, const struct coverage *coverage, bool end_lines)
{
	g_autofree char *lost = g_strdup_printf("lost_%" PRIu64 "_events", coverage->lost);
	const struct tracefile tracefile = {
		.out = out,
		.end_lines = end_lines,
		.test_name = coverage->lost	    ? lost
			     : coverage->incomplete ? "incomplete"
						    : "",
	};

	array_each (struct coverage_file, file, coverage->files)
		lcov_file(&tracefile, file);
}

void lcov_write(GString *out, const struct coverage *coverage)
{
	tracefile_write(out, coverage, false);
}

void lcov2_write(GString *out, const struct coverage *coverage)
{
	tracefile_write(out, coverage, true);
}
