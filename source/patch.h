/*
 * A unified diff, as `diff -u`, `git diff` and `git format-patch` write it, reduced to the lines
 * that each file has afterwards. The patches of a series are applied one after another.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define PATCH_MAX_MIB 64

/* A line that the diff adds, or shows as context. */
struct patch_line {
	uint32_t line;	    /* in the file, after the whole diff */
	uint32_t diff_line; /* in the diff */
	bool changed;
	const char *text;
};

/* A file that the diff shows lines of. Deleted files are left out. */
struct patch_file {
	char *path;	/* without a prefix such as "b/" */
	char *location; /* its absolute path, if it exists on this machine, else NULL */
	GArray *lines;	/* struct patch_line, by rising line */
};

struct patch {
	char *name;	  /* for messages */
	GPtrArray *files; /* struct patch_file */
	GPtrArray *text;  /* the lines of the diff */
};

/* An empty diff is a patch with no files. An error gives the line of the diff. */
struct patch *patch_parse(const char *name, GBytes *diff, GError **error);

/*
 * Reads the diff at `path`, or standard input for "-". It looks for the files under `root`, and
 * then in the current directory.
 */
struct patch *patch_load(const char *path, const char *root, GError **error);
void patch_free(struct patch *patch);

typedef struct patch Patch;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Patch, patch_free)

/*
 * The part of the patch for a source file, or NULL. Where both files are on this machine they must
 * be the same one. Otherwise one path must end with the other. `location` may be "".
 */
const struct patch_file *patch_find(const struct patch *patch, const char *path,
				    const char *location);

/* The lines that the file has on this machine, or NULL. */
GPtrArray *patch_file_read(const struct patch_file *file);

/* Whether the diff adds or changes any line from `first` to `last`. */
bool patch_file_changes(const struct patch_file *file, uint32_t first, uint32_t last);

/* Fails, naming both places, unless the source has `text` there. NULL is past the file's end. */
bool patch_check_line(const struct patch *patch, const struct patch_file *file,
		      const struct patch_line *line, const char *text, GError **error);

/* The same for each line that the diff shows, against all the lines of the source. */
bool patch_check_file(const struct patch *patch, const struct patch_file *file,
		      const GPtrArray *source, GError **error);

/* The same for each source file that has a location. */
bool patch_check_on_disk(const struct patch *patch, GError **error);
