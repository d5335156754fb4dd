/* Turns a trace into coverage: counts, sample values, and each task's path. */
#pragma once

#include "annotate/input/replay.h"

/* Runs the replay to its end. */
struct coverage *trace_coverage(struct replay *replay, bool with_paths, GError **error);
