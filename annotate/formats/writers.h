/* The report formats, a file each. Each appends a whole report to `out`. */
#pragma once

#include "annotate/coverage/coverage.h"

void text_report_write(GString *out, const struct coverage *coverage, bool colour);
/* The lines that did not run, each with its place, and how many did. */
void patch_report_write(GString *out, const struct coverage *coverage, bool colour);
void json_write(GString *out, const struct coverage *coverage);
void html_write(GString *out, const struct coverage *coverage);
void lcov_write(GString *out, const struct coverage *coverage);
void lcov2_write(GString *out, const struct coverage *coverage); /* with functions' last lines */
void gcov_write(GString *out, const struct coverage *coverage);
void cobertura_write(GString *out, const struct coverage *coverage);
