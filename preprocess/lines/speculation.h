/*
 * Attribution for code without statement markers, where a row only says whose an instruction is.
 * An instruction that the compiler moved ahead of its statement's test proves nothing.
 */
#pragma once

#include "preprocess/lines/context.h"

void speculation_attribute(struct attribution_context *context);
