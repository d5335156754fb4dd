/* The text of `gcov --stdout --branch-probabilities --branch-counts`. */
#include <inttypes.h>

#include "annotate/coverage/line_iterator.h"
#include "annotate/coverage/outcomes.h"
#include "annotate/formats/writers.h"
#include "lib/util/text.h"

static void gcov_row(GString *out, const char *count, uint32_t line, const char *label,
		     const char *text)
{
	g_string_append_printf(out, "%9s:%5u:%s", count, line, label);
	text_append_printable(out, text);
	g_string_append_c(out, '\n');
}

/* Returns are not counted, so their share is gcov's for a function that always returns. */
static void gcov_function(GString *out, const struct coverage_file *file,
			  const struct coverage_function *function)
{
	struct totals totals = { 0 };

	if (!hit_count_is_judged(&function->hits))
		return;
	totals_add(&totals, file, function->first_line, function->last_line);
	g_string_append(out, "function ");
	text_append_printable(out, function->name);
	g_string_append_printf(out, " called %" PRIu64 " returned %d%% blocks executed %.0f%%\n",
			       function->hits.count, function->hits.count ? 100 : 0,
			       MAX(totals_percent(totals.lines), 0));
}

static void gcov_branches(GString *out, const struct coverage_file *file,
			  const struct coverage_line *line)
{
	g_autoptr(GArray) outcomes = line_outcomes(file, line->line);
	unsigned int number = 0;

	array_each (struct outcome_count, outcome, outcomes) {
		g_string_append_printf(out, "branch %2u ", number++);
		if (line->hits.count || outcome->hits.count)
			g_string_append_printf(out, "taken %" PRIu64 "%s\n", outcome->hits.count,
					       outcome->falls_through ? " (fallthrough)" : "");
		else
			g_string_append(out, "never executed\n");
	}
}

static void gcov_lines(GString *out, const struct coverage_file *file)
{
	guint next = 0;

	for (struct line_iterator row = { .file = file }; line_iterator_next(&row);) {
		bool judged = row.line && hit_count_is_judged(&row.line->hits);
		char count[24];

		for (; next < file->functions->len; next++) {
			const struct coverage_function *function =
				&g_array_index(file->functions, struct coverage_function, next);

			if (function->first_line > row.number)
				break;
			gcov_function(out, file, function);
		}
		if (judged && row.line->hits.count)
			g_snprintf(count, sizeof(count), "%" PRIu64, row.line->hits.count);
		else
			g_strlcpy(count, judged ? "#####" : "-", sizeof(count));
		gcov_row(out, count, row.number, "", row.text ?: "/*EOF*/");
		if (judged)
			gcov_branches(out, file, row.line);
	}
}

void gcov_write(GString *out, const struct coverage *coverage)
{
	g_auto(GStrv) warnings = coverage_warnings(coverage);

	array_each (struct coverage_file, file, coverage->files) {
		gcov_row(out, "-", 0, "Source:", file->path);
		if (*coverage->scope)
			gcov_row(out, "-", 0, "Scope:", coverage->scope);
		for (char **warning = warnings; *warning; warning++)
			gcov_row(out, "-", 0, "Warning:", *warning);
		gcov_lines(out, file);
	}
}
