/*
 * Refines the line that the debuginfo gives for a deciding instruction, by checking it against the
 * source. A test in an inlined helper is reported in the helper if the helper produces the error,
 * and otherwise at the line that calls it.
 */
#pragma once

#include "why/finding.h"

struct source_location {
	const char *function;
	struct source_file *file; /* NULL where the code has no line */
	uint32_t line;
	bool has_offset; /* there is no debuginfo, so this is how far into the function it is */
	uint64_t offset;
};

struct source_location location_of(const struct kernel_function *function, struct place place);

/* The same for an instruction, whose offset it gives if there is no line. */
struct source_location location_at(const struct kernel_function *function, uint32_t instruction,
				   struct place place);

/* The line's text if it has been loaded, else NULL. */
const char *location_text(const struct source_location *location, int lines_on);

/* Appends the files that refine_place() reads for a finding and its causes. */
void refine_list_files(const struct finding *finding, GPtrArray *files);

/* The source position of the finding's test. Call sources_load() on those files first. */
struct place refine_place(const struct finding *finding);

/* Whether that is a later test in the source than the one that the instruction makes. */
bool refine_changes_test(const struct finding *finding);

/* The test in a helper that is inlined at that place, if the branch is one's; else `place`. */
struct place refine_helper_place(const struct finding *finding, struct place place);

/* Of a test with several conditions, the text of the one that decided, or NULL. Free it. */
char *refine_condition(const struct finding *finding, struct place place);

/* Why that place may not be the test that decided, or NULL. Free it. */
char *refine_inexact_reason(const struct finding *finding);

/* Whether the source of the function at `place` produces the errno. False without source. */
bool place_names_errno(const struct kernel_function *function, struct place place, int error);

/* Whether an inlined function below `scope` turns what is done at `place` into a bool. */
bool place_is_reduced_to_bool(const struct kernel_function *function, struct place place,
			      uint32_t scope);
