/* Applies --root, --exclude and --patch to a result. */
#pragma once

#include "annotate/coverage/coverage.h"
#include "source/source_filter.h"

/* Gives the files that are under the filter's root their paths from there. */
void coverage_set_root(struct coverage *coverage, const struct source_filter *filter);

/* Drops the excluded files and functions, and what the patch leaves unchanged. */
bool coverage_filter(struct coverage *coverage, const struct source_filter *filter, GError **error);
