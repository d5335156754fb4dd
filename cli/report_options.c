#include "cli/report_options.h"

#include <inttypes.h>
#include <string.h>

#include "annotate/coverage/filter.h"
#include "annotate/formats/writers.h"
#include "annotate/input/input.h"
#include "cli/command.h"
#include "lib/util/error.h"
#include "lib/util/log.h"
#include "lib/util/output.h"
#include "lib/util/text.h"

static const struct {
	const char *name;
	void (*write)(GString *out, const struct coverage *coverage);
} formats[REPORT_FORMATS] = {
	[REPORT_TEXT] = { "text", NULL },
	[REPORT_JSON] = { "json", json_write },
	[REPORT_HTML] = { "html", html_write },
	[REPORT_LCOV] = { "lcov", lcov_write },
	[REPORT_LCOV2] = { "lcov2", lcov2_write },
	[REPORT_GCOV] = { "gcov", gcov_write },
	[REPORT_COBERTURA] = { "cobertura", cobertura_write },
};

void report_arguments_clear(struct report_arguments *report)
{
	g_clear_pointer(&report->base, coverage_free);
}

bool report_set_format(void *target, const char *argument, GError **error)
{
	for (int format = 0; format < REPORT_FORMATS; format++) {
		if (g_str_equal(argument, formats[format].name)) {
			*(enum report_format *)target = format;
			return true;
		}
	}
	return fail_usage(error, "'%s' is not text, json, html, lcov, lcov2, gcov or cobertura",
			  argument);
}

bool report_set_percent(void *target, const char *argument, GError **error)
{
	char *end;
	double percent = g_ascii_strtod(argument, &end);

	if (end == argument || (*end && !g_str_equal(end, "%")) ||
	    !(percent >= 0 && percent <= 100))
		return fail_usage(error, "'%s' is not a percentage from 0 to 100", argument);
	*(double *)target = percent;
	return true;
}

bool report_prepare(struct report_arguments *report, GError **error)
{
	if (!output_check(report->output, error) ||
	    !output_spares(report->output, report->base_path, error))
		return false;
	if (report->base_path && !report->base)
		report->base = input_read(report->base_path, &(struct input_options){ 0 }, error);
	return !report->base_path || report->base;
}

bool report_owns_stdout(const struct report_arguments *report)
{
	return report->format != REPORT_TEXT && output_is_stdout(report->output);
}

/*
 * A result with lost events has no missed lines, which must not pass for 100%. Nor must a change
 * pass on lines that may not have run. So in both, what is in doubt counts as missed.
 */
static bool share_meets_threshold(const struct coverage *coverage, const uint64_t counts[STATES],
				  const char *what, double threshold)
{
	uint64_t all = totals_judged(counts);

	if (coverage->lost || coverage->incomplete || coverage->is_patch)
		all += counts[STATE_UNSURE];
	if (coverage->is_patch)
		all += counts[STATE_UNPROBEABLE];

	double percent = all ? 100.0 * (double)counts[STATE_HIT] / (double)all : 0;

	if (percent >= threshold || (!all && coverage->is_patch))
		return true;
	log_notice("%" PRIu64 " of %" PRIu64 " %s (%.2f%%), which is under %g%%", counts[STATE_HIT],
		   all, what, percent, threshold);
	return false;
}

static bool report_meets_thresholds(const struct report_arguments *report,
				    const struct coverage *coverage)
{
	struct totals totals = coverage_totals(coverage);
	const uint64_t no_branches[STATES] = { 0 };
	bool is_straight = totals_judged(totals.lines) &&
			   !memcmp(totals.outcomes, no_branches, sizeof(no_branches));
	bool lines = share_meets_threshold(coverage, totals.lines, "lines ran", report->fail_under);

	return (is_straight ||
		share_meets_threshold(coverage, totals.outcomes, "branches were taken",
				      report->fail_under_branches)) &&
	       lines;
}

static bool report_narrow(const struct report_arguments *report, struct coverage *coverage,
			  GError **error)
{
	coverage_set_root(coverage, report->filter);
	if (report->base)
		coverage_set_root(report->base, report->filter);
	if (!coverage_filter(coverage, report->filter, error))
		return false;
	if (!report->base || coverage_diff(coverage, report->base, report->base_path, error))
		return true;
	g_prefix_error(error, "cannot compare with %s: ", report->base_path);
	return false;
}

/* The lines of a patch that did not run belong in CI's log, wherever the report goes. */
static void report_log(const struct report_arguments *report, const struct coverage *coverage)
{
	g_auto(GStrv) warnings = coverage_warnings(coverage);
	g_autoptr(GString) changes = g_string_new(NULL);

	/* The top of a listing has scrolled away by now, and the other formats go to programs. */
	for (char **warning = warnings; *warning; warning++)
		log_notice("%s", g_strdelimit(*warning, "\n", ' '));
	if (!coverage->is_patch ||
	    (report->format == REPORT_TEXT && output_is_stdout(report->output)))
		return;
	patch_report_write(changes, coverage, text_wants_colour(stderr));
	fputs(changes->str, stderr);
}

int report_deliver(const struct report_arguments *report, struct coverage *coverage, GError **error)
{
	g_autoptr(GString) out = g_string_new(NULL);
	bool colour = output_is_stdout(report->output) && text_wants_colour(stdout);

	if (!report_narrow(report, coverage, error))
		return STATUS_FAILED;
	if (report->format != REPORT_TEXT)
		formats[report->format].write(out, coverage);
	else if (coverage->is_patch && !coverage->base)
		patch_report_write(out, coverage, colour);
	else
		text_report_write(out, coverage, colour);
	if (!output_write(report->output, out->str, out->len, error))
		return STATUS_FAILED;
	report_log(report, coverage);
	return report_meets_thresholds(report, coverage) ? 0 : 1;
}
