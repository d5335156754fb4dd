/* What it costs a path to enter a state that the machine code does not show there. */
#pragma once

#include "preprocess/lines/automaton.h"

/* Sets them from the evidence of the nodes, and tells whether any changed. */
bool automaton_set_costs(struct automaton *automaton, bool aligned);
