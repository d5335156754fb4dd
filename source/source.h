/* Finds and reads the source files that DWARF names. */
#pragma once

#include "debuginfo/source_file.h"

/* `roots` are the --source directories and tarballs. Fails if one does not exist. */
struct sources *sources_new(GPtrArray *roots, GError **error);
void sources_free(struct sources *sources);

typedef struct sources Sources;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sources, sources_free)

/* The files themselves, which live as long as `sources`. */
struct source_files *sources_files(const struct sources *sources);

/*
 * Reads those of `all` that are not loaded yet, at once since a tarball is slow to pass through.
 * Unless `quiet`, those that are missing get one notice between them, as do those that do not
 * match.
 */
void sources_load(struct sources *sources, GPtrArray *all, bool quiet);
