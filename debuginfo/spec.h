/* A SPEC: the code that one -L names, and the values to fetch there. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define SPEC_MAX_LENGTH 4096

enum spec_kind {
	SPEC_FUNCTION,
	SPEC_PATH,
	SPEC_ADDRESS
};

struct spec {
	char *text;    /* as the user wrote it */
	char *program; /* of the -x before it; NULL for the kernel */
	char *filter;  /* of the --filter after it, or NULL */
	char *module;  /* the one --kmod module to look in, or NULL */
	enum spec_kind kind;
	char *place;	    /* the function or path, which may be a glob */
	char *file;	    /* after "@", or NULL */
	char *within;	    /* a relative directory is looked for only below this one; or NULL */
	bool whole_project; /* it names every file below `within`, and `place` does not matter */
	uint64_t address;
	bool returns;
	bool has_lines; /* first_line to last_line: absolute for a path, from 0 for a function */
	uint32_t first_line, last_line;
	unsigned int follow; /* the levels of callees that --follow adds */
	bool stops;	     /* it was given to --stop-at */
	bool derived;	     /* the planner added it: see preprocess/derived_specs.h */
	GStrv values;	     /* the words after the place; never NULL */
};

/* Fails with ERROR_USAGE, pointing at what does not parse. */
struct spec *spec_parse(const char *text, GError **error);
void spec_free(struct spec *spec);

typedef struct spec Spec;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Spec, spec_free)

/* Whether the path, directory or glob `pattern` names the last whole components of `path`. */
bool spec_path_matches(const char *pattern, const char *path);

/* Whether the path of a SPEC takes in the file that the compiler knew as `path`. */
bool spec_names_file(const struct spec *spec, const char *path);

bool spec_is_glob(const char *place);
bool spec_has_source_suffix(const char *path);

/* Whether the place could be a file with a suffix as well as a function with a package. */
bool spec_place_is_ambiguous(const char *place);
