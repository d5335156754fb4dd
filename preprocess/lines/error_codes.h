/*
 * A load of an error code such as -EINVAL, in a block that neither calls nor branches, is the code
 * of a statement that names it. Its row may be any other's, since compilers merge such blocks.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Sets each node's `error_code`, and adds an event for each such load. */
void error_codes_note(struct events *events);
