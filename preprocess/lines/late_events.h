/* Finds sunk code and cleanups, which bear the line of a statement that has already run. */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Makes such events cheap to ignore, or no evidence at all. */
void late_events_discount(struct events *events);
