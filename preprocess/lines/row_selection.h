/*
 * Selects the line-table rows that are evidence: drops the statement markers that mislead, and
 * restores those that GCC lost.
 */
#pragma once

#include "preprocess/lines/context.h"

/* Fills in `rows` and `rows_of`. The context must have its flow and source CFGs. */
void rows_select(struct attribution_context *context);
