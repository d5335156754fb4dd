/* The tracefile of lcov 1.16 and 2.x. */
#include <inttypes.h>

#include "annotate/coverage/line_iterator.h"
#include "annotate/formats/writers.h"
#include "lib/util/text.h"

static void append_record(GString *out, const char *start, const char *text)
{
	g_string_append(out, start);
	text_append_printable(out, text);
	g_string_append_c(out, '\n');
}

static bool line_is_judged(const struct coverage_file *file, uint32_t number)
{
	const struct coverage_line *line = coverage_line(file, number);

	return line && hit_count_is_judged(&line->hits);
}

/* lcov wants a counted line where a function starts. This gives the first, or 0. */
static uint32_t function_start(const struct coverage_file *file,
			       const struct coverage_function *function)
{
	for (guint i = coverage_seek(file->lines, function->first_line); i < file->lines->len;
	     i++) {
		const struct coverage_line *line =
			&g_array_index(file->lines, struct coverage_line, i);

		if (line->line > function->last_line)
			break;
		if (hit_count_is_judged(&line->hits))
			return line->line;
	}
	return 0;
}

static void lcov_functions(GString *out, const struct coverage_file *file)
{
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GString) counts = g_string_new(NULL);
	unsigned int found = 0, hit = 0;

	array_each (struct coverage_function, function, file->functions) {
		uint32_t start = function_start(file, function);

		if (!start || !hit_count_is_judged(&function->hits))
			continue;

		/*
		 * A comma ends a name, and overloads of one name would be taken for one function.
		 */
		g_autoptr(GString) name = g_string_new(function->name);

		g_string_replace(name, ",", ";", 0);
		if (!g_hash_table_add(names, (char *)function->name))
			g_string_append_printf(name, "@%u", function->first_line);
		g_string_append_printf(out, "FN:%u", start);
		append_record(out, ",", name->str);
		g_string_append_printf(counts, "FNDA:%" PRIu64, function->hits.count);
		append_record(counts, ",", name->str);
		found++;
		hit += function->hits.state == STATE_HIT;
	}
	g_string_append_printf(out, "%sFNF:%u\nFNH:%u\n", counts->str, found, hit);
}

static void lcov_branches(GString *out, const struct coverage_file *file)
{
	const struct coverage_branch *previous = NULL;
	unsigned int block = 0, way = 0, found = 0, hit = 0;

	array_each (struct coverage_branch, branch, file->branches) {
		if (!hit_count_is_judged(&branch->hits) || !line_is_judged(file, branch->line))
			continue;
		if (!previous || previous->line != branch->line)
			block = way = 0;
		else if (previous->address != branch->address || previous->object != branch->object)
			block++, way = 0;
		previous = branch;
		g_string_append_printf(out, "BRDA:%u,%u,%u,", branch->line, block, way++);
		if (coverage_line(file, branch->line)->hits.count || branch->hits.count)
			g_string_append_printf(out, "%" PRIu64 "\n", branch->hits.count);
		else
			g_string_append(out, "-\n");
		found++;
		hit += branch->hits.state == STATE_HIT;
	}
	g_string_append_printf(out, "BRF:%u\nBRH:%u\n", found, hit);
}

static void lcov_file(GString *out, const struct coverage_file *file)
{
	struct totals totals = { 0 };

	totals_add(&totals, file, 0, UINT32_MAX);
	if (!totals_judged(totals.lines))
		return;
	append_record(out, "TN:\nSF:", file->path);
	lcov_functions(out, file);
	lcov_branches(out, file);
	array_each (struct coverage_line, line, file->lines)
		if (hit_count_is_judged(&line->hits))
			g_string_append_printf(out, "DA:%u,%" PRIu64 "\n", line->line,
					       line->hits.count);
	g_string_append_printf(out, "LF:%" PRIu64 "\nLH:%" PRIu64 "\nend_of_record\n",
			       totals_judged(totals.lines), totals.lines[STATE_HIT]);
}

void lcov_write(GString *out, const struct coverage *coverage)
{
	g_auto(GStrv) warnings = coverage_warnings(coverage);

	if (*coverage->scope)
		append_record(out, "# scope: ", coverage->scope);
	for (char **warning = warnings; *warning; warning++)
		append_record(out, "# warning: ", *warning);
	array_each (struct coverage_file, file, coverage->files)
		lcov_file(out, file);
}
