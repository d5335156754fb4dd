/* Writes an answer out. docs/why.md describes both forms. */
#pragma once

#include "why/analysis.h"

struct report_style {
	bool colour;
	bool no_source;
};

void answer_write_text(GString *out, const struct answer *answer, const struct report_style *style);
void answer_write_json(GString *out, const struct answer *answer, const struct report_style *style);

/* Like `write(3, …) failed with EINVAL`, fit for a terminal. */
void failure_describe(GString *out, const struct failure *failure);
