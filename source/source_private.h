/* What is known of a source file, for finding it and for judging what was found. */
#pragma once

#include "debuginfo/file_table.h"
#include "source/source.h"

struct source_private {
	struct object *object;
	char *build_path;	 /* where the compiler saw it, in the bytes that it used */
	char *relative_path;	 /* the same bytes for `path` */
	struct file_entry entry; /* for its sum, size and time */
	bool loaded;
	char *found_at;
	char *refusal;	   /* says which file was there but was not ours to read, or NULL */
	const char *doubt; /* why the text is suspect */
};

/*
 * Why `bytes`, which split into `lines`, cannot be what was compiled, or NULL. `modified` is the
 * file's time if it is the very file that the compiler read, else 0.
 */
const char *source_doubt(const struct source_file *file, GBytes *bytes, const GPtrArray *lines,
			 int64_t modified);

/* Gives text to each of the `files` that it can find. The arrays hold the --source roots. */
void source_search(const GPtrArray *files, const GPtrArray *directories, const GPtrArray *tarballs,
		   bool quiet);
