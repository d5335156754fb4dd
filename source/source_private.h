/* The two steps of sources_load(): finding a text, and checking it against the debuginfo. */
#pragma once

#include "source/source.h"

/*
 * Why `bytes`, which split into `lines`, cannot be what was compiled, or NULL. `modified` is the
 * file's time if it is the very file that the compiler read, else 0.
 */
const char *source_doubt(const struct source_file *file, GBytes *bytes, const GPtrArray *lines,
			 int64_t modified);

/* Gives text to each of the `files` that it can find. The arrays hold the --source roots. */
void source_search(const GPtrArray *files, const GPtrArray *directories, const GPtrArray *tarballs,
		   bool quiet);
