/*
 * Tells which edge of a branch is a condition's true one, where the condition compares with a
 * number: values on both sides of that are run through the machine's comparison.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Gives branches their `polarity`. The merged conditions must be known. */
void branch_polarity_note(struct events *events);
