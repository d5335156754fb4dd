/* Prints a trace as a row for each line or branch, in time order. */
#pragma once

#include "annotate/input/replay.h"

/* Runs the replay, and prints to `stream` as it goes. A closed pipe is not an error. */
bool timeline_print(struct replay *replay, const struct timeline_options *options, FILE *stream,
		    GError **error);
