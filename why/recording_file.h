/*
 * Keeps a recording in a trace.dat, and replays it with no root on any machine that has the
 * debuginfo. It is a released format, which docs/why-recording.md describes.
 */
#pragma once

#include "why/recording.h"

/* Passes on the runs of `source`, which it takes over, and writes them to `path` after the last. */
struct recording_source *recording_file_tee(struct recording_source *source, const char *path);

/*
 * The runs come with the probes that they were recorded with. It warns if the analysis asks for
 * other probes, or for more runs.
 */
struct recording_source *recording_file_open(const char *path, GError **error);
