/*
 * Inference from post-dominators: if A ran and B post-dominates A in the source, B ran, even
 * without a line-table row.
 */
#pragma once

#include "preprocess/lines/context.h"

/*
 * Adds an implied placement for each such line, or a doubtful one if a call on the way may not
 * return.
 */
void post_dominators_infer(struct attribution_context *context);
