/*
 * Finds the functions of a program's selected files that have no code: the compiler or the linker
 * removed them, inlined them without a trace, or folded them into others. A report that left them
 * out would flatter. A kernel's are those that its configuration leaves unused, and do not count.
 */
#pragma once

#include "preprocess/lines/parsed_functions.h"
#include "source/source_filter.h"

/* `targets` are all the plan's struct target. Their files must have been loaded. */
void removed_functions_note(struct parsed_functions *parsed, const GPtrArray *targets,
			    const struct source_filter *filter);
