/* Turns the bytes of a source file into lines. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define SOURCE_MAX_MIB 64
#define SOURCE_MAX_LINE 4096 /* bytes that are kept of one line */

/* The contents of an open file, with a NUL after them, and its time. NULL if over the limit. */
GBytes *source_read(int fd, int64_t *modified);

/*
 * Lines of UTF-8, numbered as compilers number them: LF, CRLF and a lone CR each end one. A line
 * that is not UTF-8 is read as Windows-1252.
 */
GPtrArray *source_split(GBytes *bytes);

/* A hash of the lines in hexadecimal, which does not depend on line endings or encoding. */
char *source_digest(const GPtrArray *lines);
