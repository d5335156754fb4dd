/* The options that shape a coverage report, which `annotate` and `cover` share. */
#pragma once

#include "annotate/coverage/coverage.h"
#include "cli/options.h"
#include "source/source_filter.h"

enum report_format {
	REPORT_TEXT,
	REPORT_JSON,
	REPORT_HTML,
	REPORT_LCOV,
	REPORT_LCOV2,
	REPORT_GCOV,
	REPORT_COBERTURA,
	REPORT_FORMATS
};

/* Start it as `g_auto(ReportArguments) report = { 0 }`. */
struct report_arguments {
	enum report_format format;
	const char *output; /* NULL for standard output */
	double fail_under, fail_under_branches;
	const struct source_filter *filter; /* set it before report_prepare() */
	const char *base_path;
	struct coverage *base; /* read by report_prepare() */
};

void report_arguments_clear(struct report_arguments *report);

typedef struct report_arguments ReportArguments;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReportArguments, report_arguments_clear)

option_setter report_set_format, report_set_percent;

#define REPORT_OPTIONS(report)                                                           \
	OPTION_WITH("format", 0, report_set_format, &(report)->format),                  \
		OPTION_STRING("output", 'o', &(report)->output),                         \
		OPTION_WITH("fail-under", 0, report_set_percent, &(report)->fail_under), \
		OPTION_WITH("fail-under-branches", 0, report_set_percent,                \
			    &(report)->fail_under_branches),                             \
		OPTION_STRING("diff", 0, &(report)->base_path)

#define REPORT_HELP                                                                          \
	"  --format F, -o OUT  text (default), json, html, lcov, lcov2, gcov or cobertura\n" \
	"  --diff BASE         mark what only this run, or only BASE (trace or JSON), ran\n" \
	"  --fail-under PCT, --fail-under-branches PCT   exit with 1 if less than this share ran\n"

/* Checks that the output can be written, and reads the base. Call it before a long run. */
bool report_prepare(struct report_arguments *report, GError **error);

/* Whether a format other than text goes to standard output, so that COMMAND's own must not. */
bool report_owns_stdout(const struct report_arguments *report);

/* Writes the report. Gives 0, or 1 if a --fail-under is not met, or STATUS_FAILED with an error. */
int report_deliver(const struct report_arguments *report, struct coverage *coverage,
		   GError **error);
