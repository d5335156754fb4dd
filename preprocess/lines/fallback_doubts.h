/*
 * A statement that no path is sure of may have been merged with other code in a way that the
 * alignment does not follow. It is then `unsure` where that code ran, and not `missed`.
 */
#pragma once

#include "preprocess/lines/alignment.h"

/* Gives more doubtful struct state_visit, for what the alignment's are not sure of. */
GArray *fallback_doubts_find(const struct events *events, const GArray *aligned);
