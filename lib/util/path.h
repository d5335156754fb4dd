/* Paths from other machines, which are handled as text and never resolved. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Drops ".", empty components, and ".." with what it takes back. A relative path stays so. */
char *path_normalise(const char *path);

/* The part of `path` that is below `directory`, or NULL. Nothing is below "". */
const char *path_below(const char *path, const char *directory);

/* Whether an absolute path is below a directory, which may be "/". */
bool path_is_within(const char *path, const char *directory);

/* The length of the whole leading components that two paths share, without the last slash. */
size_t path_common_length(const char *a, const char *b);

/* Whether the last whole components of `path` are `end`, which is not "". */
bool path_ends_with(const char *path, const char *end);

/* Chooses between two paths of one file: a relative one wins, and then the longer. */
bool path_is_more_telling(const char *path, const char *than);
