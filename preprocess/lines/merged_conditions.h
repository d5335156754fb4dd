/* Finds the conditions whose branches cannot be told apart, since the compiler combined them. */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Gives them IS_MERGED. The automaton must be connected. */
void merged_conditions_note(struct events *events);
