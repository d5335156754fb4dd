/*
 * The body of a short loop may have no row, and the alignment then cannot tell when it runs. But
 * each round of the machine's loop has passed it once.
 */
#pragma once

#include "preprocess/lines/alignment.h"

/* Adds a sure visit on a loop's back edge for each such statement that has none. */
void loop_bodies_pass(const struct events *events, GArray *visits);
