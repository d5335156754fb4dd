/* Code that has sunk below later statements, and cleanups, bear the line of an earlier statement.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Makes such events cheap to ignore, or no evidence at all. */
void late_events_discount(struct events *events);
