/*
 * Settles the tests of a variable that DWARF gives a constant value, as it may an inlined
 * function's parameter. They have no code in that copy, so nothing else tells their arms apart.
 */
#pragma once

#include "preprocess/lines/automaton.h"

/* Sets `is_ruled_out` on the outcomes that cannot happen. The automaton must be connected. */
void constant_variables_note(struct automaton *automaton);
