/*
 * Makes each conditional select that tells an arm the start of a block. The select's probe then
 * stands for no earlier instruction, so a fault before it does not hide that those began to run.
 */
#pragma once

#include "preprocess/lines/attribution.h"

/* Splits the graph's blocks at the selects of `placements`, and renumbers those. */
void select_blocks_split(struct flowgraph *graph, GArray *placements);
