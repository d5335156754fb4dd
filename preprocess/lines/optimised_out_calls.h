/*
 * A small function can be inlined so that no instruction has its lines, and DWARF then has no copy
 * of it there. Its statements may have run wherever the text calls its name and the code shows no
 * such call.
 */
#pragma once

#include "preprocess/lines/alignment.h"

/* Appends a doubtful struct placement for each statement that such a call may run. */
void optimised_out_calls_place(GArray *placements, const struct automaton *automaton,
			       const GArray *visits, struct parsed_functions *functions);

/*
 * Appends those of the functions without code that are planned with this machine function. One that
 * could have run without a trace is unsure, and any other can have run only at such a call.
 */
void removed_functions_place(GArray *placements, const struct flowgraph *graph,
			     struct parsed_functions *functions);
