/*
 * Detects tail merging: doubts a statement that the machine code can reach without the call that
 * the source puts before it.
 */
#pragma once

#include "preprocess/lines/context.h"

void call_order_check(struct attribution_context *context);
