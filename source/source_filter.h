/* What --root, --exclude and --patch ask for: which source to keep, and what to call its files. */
#pragma once

#include "source/patch.h"

/* All zeros keeps everything, and renames nothing. */
struct source_filter {
	char *root;	     /* absolute and without links, or NULL */
	GPtrArray *excludes; /* globs, or NULL */
	struct patch *patch; /* or NULL */
};

void source_filter_clear(struct source_filter *filter);

/* The top of the git work tree that holds the current directory, or else that directory. */
char *source_default_root(void);

/* Whether it may leave anything out. */
bool source_filter_narrows(const struct source_filter *filter);

/*
 * What to call a file: the part of `location` that is below the root, or else `path`. `location`
 * is the file's absolute path, or "".
 */
const char *source_filter_path(const struct source_filter *filter, const char *path,
			       const char *location);

/* A glob matches as the path of a SPEC does, and also all that is below what it matches. */
bool source_filter_excludes_file(const struct source_filter *filter, const char *path,
				 const char *location);
bool source_filter_excludes_function(const struct source_filter *filter, const char *name);
