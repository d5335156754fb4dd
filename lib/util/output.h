/* Delivers a result to a file or to standard output. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * Writes to `path`, or to standard output if that is NULL or "-". A regular file is replaced whole
 * or not at all. A reader that has gone away is no error.
 */
bool output_write(const char *path, const void *data, size_t size, GError **error);

/* Fails now if `path` could not be written later, so that a long run is not made for nothing. */
bool output_check(const char *path, GError **error);

/* Fails with ERROR_USAGE if `path` is the file `input`, which may be NULL. */
bool output_spares(const char *path, const char *input, GError **error);

bool output_is_stdout(const char *path);
