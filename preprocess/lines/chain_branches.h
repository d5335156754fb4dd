/*
 * Runs the samples of each comparison chain through the machine's branches, to find which ways
 * through the conditions each edge stands for. The result is used only if the two agree on which
 * values go together.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

/* Sets `chain` on the branches, and gives them the place of the chain's first condition. */
void chain_branches_note(struct events *events);
