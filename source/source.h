/* Finds and reads the source files that DWARF names. */
#pragma once

#include "debuginfo/object.h"

struct source_file {
	char *path;	 /* relative to the source root, normalised, in UTF-8 */
	char *full_path; /* as the compiler saw it, normalised: what a SPEC is matched against */
	/* Its absolute path here, or else where it was compiled. NULL for the kernel's own. */
	char *location;
	GPtrArray
		*lines; /* UTF-8 without line endings, line 1 first; NULL if not found or loaded */
	bool suspect;	/* there is a sign that the text is not what was compiled */
	struct source_private *private;
};

/* `roots` are the --source directories and tarballs. Fails if one does not exist. */
struct sources *sources_new(GPtrArray *roots, GError **error);
void sources_free(struct sources *sources);

typedef struct sources Sources;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sources, sources_free)

/*
 * The file that libdw calls `name` in `unit`. All spellings of one file in one object give the
 * same pointer, which lives as long as `sources`. Nothing is read yet.
 */
struct source_file *sources_file(struct sources *sources, struct object *object, Dwarf_Die *unit,
				 const char *name);

/*
 * Reads those of `all` that are not loaded yet, at once since a tarball is slow to pass through.
 * Unless `quiet`, those that are missing get one notice between them, as do those that do not
 * match.
 */
void sources_load(struct sources *sources, GPtrArray *all, bool quiet);
