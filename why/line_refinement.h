/*
 * Says which line of the source a test in the machine code is. An inlined helper's test is the
 * helper's own if the helper made the error, and else belongs to the line that called it.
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

/* Appends the files that wording_place() reads for a finding and its causes. */
void refine_list_files(const struct finding *finding, GPtrArray *files);

/* Call sources_load() on those files first. */
struct place refine_place(const struct finding *finding);

/* Why that place may not be the test that decided, or NULL. Free it. */
char *refine_inexact_reason(const struct finding *finding);

/* The place, or the line that it is inlined at, outside headers. */
struct place place_outside_headers(const struct kernel_function *function, struct place place);

/* Whether the function of `place` holds the errno's name. False without the source. */
bool place_names_errno(const struct kernel_function *function, struct place place, int error);

/* Whether an inlined function below `scope` turns what is done at `place` into a bool. */
bool place_is_reduced_to_bool(const struct kernel_function *function, struct place place,
			      uint32_t scope);
