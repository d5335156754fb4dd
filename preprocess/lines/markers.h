/*
 * Attribution for code with statement markers. Markers are sure and in order, but the line table
 * does not say where among those at one address a label lies, and the compiler drops the markers of
 * code that it merges with its next_identical. So each way into a join is matched against the
 * source.
 */
#pragma once

#include "preprocess/lines/context.h"

void markers_attribute(struct attribution_context *context);
