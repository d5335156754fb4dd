/*
 * Refines the line that the debuginfo gives for a deciding instruction, by checking it against the
 * source. A test in an inlined helper is reported in the helper if the helper produces the error,
 * and otherwise at the line that calls it.
 */
#pragma once

#include "why/backward_slice.h"

struct source_location {
	const char *function;
	struct source_file *file; /* NULL where the code has no line */
	uint32_t line;
};

struct source_location location_of(const struct kernel_function *function, struct place place);

/* The line's text if it has been loaded, else NULL. */
const char *location_text(const struct source_location *location, int lines_on);

/* Appends the files that refine_place() reads for a finding and its causes. */
void refine_list_files(const struct finding *finding, GPtrArray *files);

/* The source position of the finding's test. Call sources_load() on those files first. */
struct place refine_place(const struct finding *finding);

/* Why that place may not be the test that decided, or NULL. Free it. */
char *refine_inexact_reason(const struct finding *finding);

/* The place, or the line that it is inlined at, outside headers. */
struct place place_outside_headers(const struct kernel_function *function, struct place place);

/* Whether the source of the function at `place` produces the errno. False without source. */
bool place_names_errno(const struct kernel_function *function, struct place place, int error);

/* Whether an inlined function below `scope` turns what is done at `place` into a bool. */
bool place_is_reduced_to_bool(const struct kernel_function *function, struct place place,
			      uint32_t scope);
