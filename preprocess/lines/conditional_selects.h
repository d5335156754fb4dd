/*
 * Finds the conditional selects that stand for a condition with no branch, and the flags at which
 * that is true. The line table only suggests a pair. Running the code on sample values must then
 * show that it makes the text's comparison, or that it picks the constants of the two arms.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/*
 * Fills in `selects`. The merged conditions must be known. `taken` marks the blocks that have
 * selects of another automaton, among which these could not be ordered.
 */
void conditional_selects_note(struct events *events, bool *taken);
