/* Makes an automaton's states and arcs: the ways that the text shows, and those that it may hide.
 */
#pragma once

#include "preprocess/lines/automaton.h"

/* The nodes must have their evidence. */
void automaton_connect(struct automaton *automaton);
