/*
 * Holds the hits of `stream` back until their call has ended, and prints the calls that --when and
 * --slower-than keep. Its memory is bounded, however long it runs.
 */
#pragma once

#include "record/stream.h"

/* It appends to `out`. All the arguments must outlive it. */
struct stream_calls *stream_calls_new(const struct map *map, const struct stream_options *options,
				      struct live *live, GString *out);
void stream_calls_free(struct stream_calls *calls);

/* Takes the hit of the latest record of `live`. */
void stream_calls_add(struct stream_calls *calls, const struct reading *reading);

/* All the records up to `time` have been read. */
void stream_calls_advance(struct stream_calls *calls, uint64_t time);

/* Whether --count has been reached. */
bool stream_calls_are_done(const struct stream_calls *calls);

/* Judges the calls that are still open, and logs how many could not be judged. */
void stream_calls_finish(struct stream_calls *calls);
