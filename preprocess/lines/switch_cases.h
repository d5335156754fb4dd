/*
 * Tells the arms of a switch by the values of their labels, where the line table need not show
 * them: each value is run through the machine's comparisons and jump tables.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Gives branches their struct case_edges. The automaton must be connected. */
void switch_cases_note(struct events *events);
