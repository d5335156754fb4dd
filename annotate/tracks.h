/* What is made of a replay: a coverage, or a timeline. */
#pragma once

#include "annotate/replay.h"

/* Runs the replay, and counts. */
struct coverage *tracks_count(struct replay *replay, bool with_paths, GError **error);

/* Runs the replay, and prints to `stream` as it goes. A reader that goes away is no error. */
bool tracks_print(struct replay *replay, const struct timeline_options *options, FILE *stream,
		  GError **error);
