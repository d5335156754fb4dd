/*
 * Inference from dominators: if B ran and A dominates B in the source, A ran. This finds the lines
 * whose own code the compiler moved, or removed from some paths.
 */
#pragma once

#include "preprocess/lines/context.h"

/*
 * Adds implied marks where the placements so far do not already show that. They must be in flow
 * order.
 */
void dominators_infer(struct attribution_context *context);
