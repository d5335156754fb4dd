/* The report for a terminal: the source with its counts, then a row for each function. */
#include <inttypes.h>

#include "annotate/rows.h"
#include "annotate/writers.h"
#include "lib/util/text.h"

#define COLOUR_BOLD "\033[1m"
#define COLOUR_ASIDE "\033[36m"
#define COLOUR_END "\033[m"

static const char *const state_marks[STATES] = { "", "#####", "?", "x" };
static const char *const state_colours[STATES] = { "\033[32m", "\033[31m", "\033[33m", "\033[2m" };
static const char diff_marks[] = {
	[DIFF_NONE] = ' ', [DIFF_ONLY_HERE] = '>', [DIFF_ONLY_BASE] = '<'
};

struct listing {
	GString *out;
	const struct coverage *coverage;
	bool colour;
};

static void listing_colour(const struct listing *listing, const char *colour)
{
	if (listing->colour)
		g_string_append(listing->out, colour);
}

static void listing_line(const struct listing *listing, const char *colour, const char *label,
			 const char *text)
{
	listing_colour(listing, colour);
	g_string_append(listing->out, label);
	text_append_printable(listing->out, text);
	listing_colour(listing, COLOUR_END);
	g_string_append_c(listing->out, '\n');
}

/* A column of ten, which is blank for NULL. */
static void listing_tally(const struct listing *listing, const struct tally *tally)
{
	if (!tally) {
		g_string_append_printf(listing->out, "%10s", "");
		return;
	}
	listing_colour(listing, state_colours[tally->state]);
	if (tally->state == STATE_HIT)
		g_string_append_printf(listing->out, "%9" PRIu64 "%c", tally->count,
				       tally->at_least ? '+' : ' ');
	else
		g_string_append_printf(listing->out, "%9s ", state_marks[tally->state]);
	listing_colour(listing, COLOUR_END);
}

static void listing_asides(const struct listing *listing, const struct coverage_line *line)
{
	if (!line->samples[0] && line->tally.state != STATE_UNPROBEABLE)
		return;
	listing_colour(listing, COLOUR_ASIDE);
	g_string_append(listing->out, "  // ");
	text_append_printable(listing->out, line->reason);
	for (int i = 0; i < COVERAGE_MAX_SAMPLES && line->samples[i]; i++) {
		g_string_append(listing->out, i || *line->reason ? " | " : "");
		text_append_printable(listing->out, line->samples[i]);
	}
	g_string_append(listing->out, line->more_samples ? " | ..." : "");
	listing_colour(listing, COLOUR_END);
}

/* The text starts at a tab stop, so that its own tabs line up. */
static void listing_row(const struct listing *listing, const struct rows *row)
{
	const struct coverage_line *line = row->line;
	GString *out = listing->out;

	if (listing->coverage->base) {
		g_string_append_printf(out, "%c     ", diff_marks[line ? line->diff : DIFF_NONE]);
		listing_tally(listing, line ? &line->base : NULL);
	}
	listing_tally(listing, line ? &line->tally : NULL);
	g_string_append_printf(out, "%5u", row->number);
	if (row->text && *row->text) {
		g_string_append_c(out, ' ');
		text_append_printable(out, row->text);
	}
	if (line)
		listing_asides(listing, line);
	g_string_append_c(out, '\n');
}

static void listing_file(const struct listing *listing, const struct coverage_file *file)
{
	listing_line(listing, COLOUR_BOLD, "\n", file->path);
	if (listing->coverage->base)
		g_string_append_printf(listing->out, "%15s %9s\n", "base", "this run");
	for (struct rows row = { .file = file }; rows_next(&row);) {
		if (row.after_gap && file->texts->len)
			g_string_append_printf(listing->out, "%*s\n",
					       listing->coverage->base ? 31 : 15, "...");
		listing_row(listing, &row);
	}
}

static void listing_differences(const struct listing *listing, enum diff_mark mark)
{
	unsigned int found = 0;

	listing_line(listing, COLOUR_BOLD,
		     mark == DIFF_ONLY_HERE ? "\nran only in this run, not in " : "\nran only in ",
		     listing->coverage->base);
	array_each (struct coverage_file, file, listing->coverage->files) {
		array_each (struct coverage_line, line, file->lines) {
			if (line->diff != mark)
				continue;

			g_autofree char *text =
				g_strchug(g_strdup(coverage_text(file, line->line) ?: ""));
			g_autofree char *row =
				g_strdup_printf("%c %s:%u%s%s", diff_marks[mark], file->path,
						line->line, *text ? ": " : "", text);

			listing_line(listing, "", "", row);
			found++;
		}
	}
	if (!found)
		g_string_append(listing->out, "  no line\n");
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

static void listing_summary_row(const struct listing *listing, const struct tally *calls,
				const struct totals *totals, const char *name)
{
	listing_tally(listing, calls);
	append_share(listing->out, totals->lines);
	g_string_append_printf(listing->out, " %6" PRIu64 " %11" PRIu64,
			       totals->lines[STATE_UNSURE], totals->lines[STATE_UNPROBEABLE]);
	append_share(listing->out, totals->branches);
	listing_line(listing, "", "  ", name);
}

static void listing_summary(const struct listing *listing)
{
	struct totals all = coverage_totals(listing->coverage);

	listing_line(
		listing, COLOUR_BOLD, "\n",
		"    calls           lines run unsure unprobeable     branches taken  function");
	array_each (struct coverage_file, file, listing->coverage->files) {
		array_each (struct coverage_function, function, file->functions) {
			struct totals totals = { 0 };
			g_autofree char *name = g_strdup_printf("%s (%s:%u)", function->name,
								file->path, function->first_line);

			totals_add(&totals, file, function->first_line, function->last_line);
			listing_summary_row(listing, &function->tally, &totals, name);
		}
	}
	listing_summary_row(listing, NULL, &all, "total");
}

void listing_write(GString *out, const struct coverage *coverage, bool colour)
{
	const struct listing listing = { out, coverage, colour };
	g_auto(GStrv) warnings = coverage_warnings(coverage);

	if (*coverage->scope)
		listing_line(&listing, "", "scope: ", coverage->scope);
	for (char **warning = warnings; *warning; warning++)
		listing_line(&listing, state_colours[STATE_UNSURE], "warning: ", *warning);
	g_string_append(
		out, "marks: N times run, N+ at least, ##### not run, ? unsure, x unprobeable\n");
	array_each (struct coverage_file, file, coverage->files)
		listing_file(&listing, file);
	listing_summary(&listing);
	if (coverage->base) {
		listing_differences(&listing, DIFF_ONLY_HERE);
		listing_differences(&listing, DIFF_ONLY_BASE);
	}
}
