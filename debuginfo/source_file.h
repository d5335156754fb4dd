/* The source files that DWARF names, one struct for each. source/source.h reads their text. */
#pragma once

#include "debuginfo/file_table.h"

/* What is needed to find a file's text, and to check that it is what was compiled. */
struct source_provenance {
	struct object *object;
	char *build_path;		/* where the compiler saw it, in the bytes that it used */
	char *relative_path;		/* the same bytes for `path` */
	const struct file_table *table; /* of the first unit that named it */
	struct file_entry entry;	/* for its checksum, size and time */
	bool loaded;
	char *found_at;
	char *refusal;	   /* says which file was there but was not ours to read, or NULL */
	const char *doubt; /* why the text is suspect */
};

struct source_file {
	char *path;	 /* relative to the source root, normalised, in UTF-8 */
	char *full_path; /* as the compiler saw it, normalised: what a SPEC is matched against */
	/* Its absolute path here, or else where it was compiled. NULL for the kernel's own. */
	char *location;
	/* UTF-8 without line endings, line 1 first. NULL if it is not loaded or was not found. */
	GPtrArray *lines;
	bool suspect; /* there is a sign that the text is not what was compiled */
	bool recoded; /* the file is not in UTF-8, so `lines` have other bytes than it */
	struct source_provenance provenance;
};

struct source_files *source_files_new(void);
void source_files_free(struct source_files *files);

/*
 * The file that libdw calls `name` in `unit`. All spellings of one file in one object give the
 * same pointer, which lives as long as `files`.
 */
struct source_file *source_files_get(struct source_files *files, struct object *object,
				     Dwarf_Die *unit, const char *name);

/* The absolute path of a file, with no links among its directories. NULL if it does not exist. */
char *source_locate(const char *path);
