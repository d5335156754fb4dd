/*
 * Finds the headers that a source file includes. Debuginfo does not record the compiler's -I
 * options, so it looks where headers usually are, and may find none or another of the same name.
 */
#pragma once

#include "source/source.h"

/*
 * The directories to look in, the likeliest first and the file's own at the start. There are none
 * if the file's text came from an archive or a server.
 */
GPtrArray *header_directories(const struct source_file *file);

/* NULL unless `path` is a regular file that may be read on behalf of `file`'s program. */
GBytes *header_read(const struct source_file *file, const char *path);
