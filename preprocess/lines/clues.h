/* Picks the rows that are evidence: less the markers that mislead, and with those that GCC lost. */
#pragma once

#include "preprocess/lines/trail.h"

/* Fills in `clues` and `clues_of`. The trail must have its flow and outlines. */
void clues_gather(struct trail *trail);
