/*
 * Says which line of the source a test in the machine code is. An inlined helper's test is the
 * helper's own if the helper made the error, and else belongs to the line that called it.
 */
#pragma once

#include "why/trail.h"

struct location {
	const char *function;
	struct source_file *file; /* NULL where the code has no line */
	uint32_t line;
};

struct location location_of(const struct routine *routine, struct place place);

/* The line's text if it has been loaded, else NULL. */
const char *location_text(const struct location *location, int lines_on);

/* Appends the files that wording_place() reads for a finding and its causes. */
void wording_list_files(const struct finding *finding, GPtrArray *files);

/* Call sources_load() on those files first. */
struct place wording_place(const struct finding *finding);

/* Why that place may not be the test that decided, or NULL. Free it. */
char *wording_doubt(const struct finding *finding);

/* The place, or the line that it is inlined at, outside headers. */
struct place place_outside_headers(const struct routine *routine, struct place place);

/* Whether the function of `place` holds the errno's name. False without the source. */
bool wording_names(const struct routine *routine, struct place place, int error);

/* Whether an inlined function below `scope` turns what is done at `place` into a bool. */
bool place_is_reduced_to_truth(const struct routine *routine, struct place place, uint32_t scope);
