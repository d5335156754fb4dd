/* The report for a terminal: the source with its counts, then a row for each function. */
#include <inttypes.h>

#include "annotate/coverage/line_iterator.h"
#include "annotate/formats/writers.h"
#include "lib/util/text.h"

#define COLOUR_BOLD "\033[1m"
#define COLOUR_COMMENT "\033[36m"
#define COLOUR_END "\033[m"

static const char *const state_marks[STATES] = { "", "#####", "?", "x" };
static const char *const state_colours[STATES] = { "\033[32m", "\033[31m", "\033[33m", "\033[2m" };
static const char diff_marks[] = {
	[DIFF_NONE] = ' ', [DIFF_ONLY_HERE] = '>', [DIFF_ONLY_BASE] = '<'
};

struct text_report {
	GString *out;
	const struct coverage *coverage;
	bool colour;
};

static void text_colour(const struct text_report *report, const char *colour)
{
	if (report->colour)
		g_string_append(report->out, colour);
}

static void text_line(const struct text_report *report, const char *colour, const char *label,
		      const char *text)
{
	text_colour(report, colour);
	g_string_append(report->out, label);
	text_append_printable(report->out, text);
	text_colour(report, COLOUR_END);
	g_string_append_c(report->out, '\n');
}

/* A column of ten, which is blank for NULL. */
static void text_hit_count(const struct text_report *report, const struct hit_count *hits)
{
	if (!hits) {
		g_string_append_printf(report->out, "%10s", "");
		return;
	}
	text_colour(report, state_colours[hits->state]);
	if (hits->state == STATE_HIT)
		g_string_append_printf(report->out, "%9" PRIu64 "%c", hits->count,
				       hits->at_least ? '+' : ' ');
	else
		g_string_append_printf(report->out, "%9s ", state_marks[hits->state]);
	text_colour(report, COLOUR_END);
}

static void text_comments(const struct text_report *report, const struct coverage_line *line)
{
	if (!line->samples[0] && !*line->reason)
		return;
	text_colour(report, COLOUR_COMMENT);
	g_string_append(report->out, "  // ");
	text_append_printable(report->out, line->reason);
	for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++) {
		g_string_append(report->out, i || *line->reason ? " | " : "");
		text_append_printable(report->out, line->samples[i]);
	}
	g_string_append(report->out, line->more_samples ? " | ..." : "");
	text_colour(report, COLOUR_END);
}

/* The text starts at a tab stop, so that its own tabs line up. */
static void text_row(const struct text_report *report, const struct line_iterator *row)
{
	const struct coverage_line *line = row->line;
	GString *out = report->out;

	if (report->coverage->base) {
		g_string_append_printf(out, "%c     ", diff_marks[line ? line->diff : DIFF_NONE]);
		text_hit_count(report, line ? &line->base : NULL);
	}
	text_hit_count(report, line ? &line->hits : NULL);
	g_string_append_printf(out, "%5u", row->number);
	if (row->text && *row->text) {
		g_string_append_c(out, ' ');
		text_append_printable(out, row->text);
	}
	if (line)
		text_comments(report, line);
	g_string_append_c(out, '\n');
}

static void text_file(const struct text_report *report, const struct coverage_file *file)
{
	text_line(report, COLOUR_BOLD, "\n", file->path);
	if (report->coverage->base)
		g_string_append_printf(report->out, "%15s %9s\n", "base", "this run");
	for (struct line_iterator row = { .file = file }; line_iterator_next(&row);) {
		if (row.after_gap && file->texts->len)
			g_string_append_printf(report->out, "%*s\n",
					       report->coverage->base ? 31 : 15, "...");
		text_row(report, &row);
	}
}

static void text_differences(const struct text_report *report, enum diff_mark mark)
{
	unsigned int found = 0;

	text_line(report, COLOUR_BOLD,
		  mark == DIFF_ONLY_HERE ? "\nran only in this run, not in " : "\nran only in ",
		  report->coverage->base);
	array_each (struct coverage_file, file, report->coverage->files) {
		array_each (struct coverage_line, line, file->lines) {
			if (line->diff != mark)
				continue;

			g_autofree char *text =
				g_strchug(g_strdup(coverage_text(file, line->line) ?: ""));
			g_autofree char *row =
				g_strdup_printf("%c %s:%u%s%s", diff_marks[mark], file->path,
						line->line, *text ? ": " : "", text);

			text_line(report, "", "", row);
			found++;
		}
	}
	if (!found)
		g_string_append(report->out, "  no line\n");
}

static void append_share(GString *out, const uint64_t states[STATES])
{
	g_autofree char *share =
		g_strdup_printf("%" PRIu64 "/%" PRIu64, states[STATE_HIT], totals_judged(states));

	g_string_append_printf(out, " %11s", share);
	if (totals_judged(states))
		g_string_append_printf(out, " %5.1f%%", totals_percent(states));
	else
		g_string_append_printf(out, " %6s", "-");
}

static void text_summary_row(const struct text_report *report, const struct hit_count *calls,
			     const struct totals *totals, const char *name)
{
	text_hit_count(report, calls);
	append_share(report->out, totals->lines);
	g_string_append_printf(report->out, " %6" PRIu64 " %11" PRIu64, totals->lines[STATE_UNSURE],
			       totals->lines[STATE_UNPROBEABLE]);
	append_share(report->out, totals->outcomes);
	text_line(report, "", "  ", name);
}

static void text_summary(const struct text_report *report)
{
	struct totals all = coverage_totals(report->coverage);

	text_line(report, COLOUR_BOLD, "\n",
		  "    calls           lines run unsure unprobeable     branches taken  function");
	array_each (struct coverage_file, file, report->coverage->files) {
		array_each (struct coverage_function, function, file->functions) {
			struct totals totals = { 0 };
			g_autofree char *name = g_strdup_printf("%s (%s:%u)", function->name,
								file->path, function->first_line);

			totals_add(&totals, file, function->first_line, function->last_line);
			text_summary_row(report, &function->hits, &totals, name);
		}
	}
	text_summary_row(report, NULL, &all, "total");
}

static void text_heading(const struct text_report *report)
{
	g_auto(GStrv) warnings = coverage_warnings(report->coverage);

	if (*report->coverage->scope)
		text_line(report, "", "scope: ", report->coverage->scope);
	for (char **warning = warnings; *warning; warning++)
		text_line(report, state_colours[STATE_UNSURE], "warning: ", *warning);
}

void text_report_write(GString *out, const struct coverage *coverage, bool colour)
{
	const struct text_report report = { .out = out, .coverage = coverage, .colour = colour };

	text_heading(&report);
	g_string_append(
		out, "marks: N times run, N+ at least, ##### not run, ? unsure, x unprobeable\n");
	array_each (struct coverage_file, file, coverage->files)
		text_file(&report, file);
	text_summary(&report);
	if (coverage->base) {
		text_differences(&report, DIFF_ONLY_HERE);
		text_differences(&report, DIFF_ONLY_BASE);
	}
}

static void patch_row(const struct text_report *report, const struct coverage_file *file,
		      const struct coverage_line *line, const char *verdict)
{
	g_autofree char *text = g_strchug(g_strdup(coverage_text(file, line->line) ?: ""));
	g_autofree char *row = g_strdup_printf("%s:%u: %s%s%s%s%s", file->path, line->line, verdict,
					       *text ? ": " : "", text,
					       *line->reason ? "  // " : "", line->reason);

	text_line(report, state_colours[line->hits.state], "", row);
}

static void patch_totals(GString *out, const struct coverage *coverage)
{
	struct totals totals = coverage_totals(coverage);
	uint64_t doubtful = totals.lines[STATE_UNSURE] + totals.lines[STATE_UNPROBEABLE];
	uint64_t all = totals_judged(totals.lines) + doubtful;

	if (!all) {
		g_string_append(
			out, "0 of 0 changed lines ran: none of them has code that was measured\n");
		return;
	}
	g_string_append_printf(out, "%" PRIu64 " of %" PRIu64 " changed lines ran",
			       totals.lines[STATE_HIT], all);
	if (doubtful)
		g_string_append_printf(out, ", and %" PRIu64 " more may have", doubtful);
	g_string_append_c(out, '\n');
}

void patch_report_write(GString *out, const struct coverage *coverage, bool colour)
{
	static const char *const verdicts[STATES] = { [STATE_MISSED] = "did not run",
						      [STATE_UNSURE] = "unsure",
						      [STATE_UNPROBEABLE] = "unprobeable" };
	const struct text_report report = { .out = out, .coverage = coverage, .colour = colour };

	array_each (struct coverage_file, file, coverage->files)
		array_each (struct coverage_line, line, file->lines)
			if (line->hits.state != STATE_HIT)
				patch_row(&report, file, line, verdicts[line->hits.state]);
	patch_totals(out, coverage);
}
