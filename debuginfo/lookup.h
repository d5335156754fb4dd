/* Matches a SPEC against one object. */
#pragma once

#include "debuginfo/finder.h"
#include "debuginfo/index.h"
#include "debuginfo/names.h"

/* Appends a struct match for each copy, and says whether there was one. */
bool lookup_matches(struct object *object, const struct spec *spec, GArray *matches);

/* The rows of the functions that `pattern` might name, and whether it does name one. */
struct map_span lookup_candidates(struct object *object, const char *pattern);
bool lookup_function_matches(struct index *index, const struct index_function *function,
			     const char *pattern);

/* Appends a struct function_name for each function that `glob` names. */
void lookup_functions(struct object *object, const char *glob, GArray *names);

/* Appends a line of advice if the object has the SPEC's name but the SPEC cannot have it. */
bool lookup_explain(struct object *object, const struct spec *spec, GString *out);

/* Offers the names of the object's functions or, for a path, of its files. */
void lookup_near_names(struct object *object, const struct spec *spec, struct near_names *near);

/*
 * Keeps a SPEC such as `src/` from taking in system headers and libraries that have a directory of
 * that name. It sets `within` to `project`, or else to the top of the program's own source, if the
 * directory is found there.
 */
void lookup_confine_directory(struct object *object, struct spec *spec, const char *project);

/*
 * Spelling cannot tell the file `solver.f` from the Go function `main.f`, or the file `src/a.zig`
 * from `net/http.Get`. This changes the SPEC's kind if the program has only the other.
 */
void lookup_settle_kind(struct object *object, struct spec *spec);
