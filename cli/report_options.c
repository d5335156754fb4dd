#include "cli/report_options.h"

#include <inttypes.h>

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
	return fail_usage(error, "'%s' is not text, json, html, lcov, gcov or cobertura", argument);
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

/* A result with lost events has no missed lines, which must not pass for 100%. */
static bool report_meets_threshold(const struct report_arguments *report,
				   const struct coverage *coverage)
{
	struct totals totals = coverage_totals(coverage);

	if (coverage->lost || coverage->incomplete)
		totals.lines[STATE_MISSED] += totals.lines[STATE_UNSURE];

	double percent = MAX(totals_percent(totals.lines), 0);

	if (percent >= report->fail_under)
		return true;
	log_notice("%" PRIu64 " of %" PRIu64 " lines ran (%.2f%%), which is under %g%%",
		   totals.lines[STATE_HIT], totals_judged(totals.lines), percent,
		   report->fail_under);
	return false;
}

int report_deliver(const struct report_arguments *report, struct coverage *coverage, GError **error)
{
	g_autoptr(GString) out = g_string_new(NULL);

	if (report->base && !coverage_diff(coverage, report->base, report->base_path, error)) {
		g_prefix_error(error, "cannot compare with %s: ", report->base_path);
		return STATUS_FAILED;
	}
	if (report->format == REPORT_TEXT)
		text_report_write(out, coverage,
				  output_is_stdout(report->output) && text_wants_colour(stdout));
	else
		formats[report->format].write(out, coverage);
	if (!output_write(report->output, out->str, out->len, error))
		return STATUS_FAILED;

	g_auto(GStrv) warnings = coverage_warnings(coverage);

	/* The top of a listing has scrolled away by now, and the other formats go to programs. */
	for (char **warning = warnings; *warning; warning++)
		log_notice("%s", g_strdelimit(*warning, "\n", ' '));
	return report_meets_threshold(report, coverage) ? 0 : 1;
}
