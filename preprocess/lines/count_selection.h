/*
 * Selects the placements that count the runs of a line and of a function.
 */
#pragma once

#include "preprocess/lines/context.h"

/* Sets STATEMENT_CONTINUES and STATEMENT_ENTERS. The placements must be in flow order. */
void counts_select(struct attribution_context *context);
