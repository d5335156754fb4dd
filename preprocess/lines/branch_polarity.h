/*
 * Tells which edge of a branch is a condition's true one, where the condition compares with a
 * number: values on both sides of that are run through the machine's comparison.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Gives branches their `polarity`. The merged conditions must be known. */
void branch_polarity_note(struct events *events);

/* The position of the edge that a true condition takes, if the branch is its; or MAP_NONE. */
uint32_t branch_true_edge(const struct automaton *automaton, const struct event *branch,
			  uint32_t index);
