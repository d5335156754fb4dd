/*
 * What the reports call the branches of a line. These are its source conditions, true and false.
 * For a file with none, as without source or in an older result, the machine's branches stand in.
 */
#pragma once

#include "annotate/coverage/coverage.h"

struct outcome_count {
	unsigned int group; /* the outcomes of one condition or branch share it; from 0 */
	bool falls_through;
	struct hit_count hits;
};

/* An array of struct outcome_count: those of the line that are hit or missed. */
GArray *line_outcomes(const struct coverage_file *file, uint32_t line);
