/* Turns what an alignment has found into placements, with their lines, addresses and reasons. */
#pragma once

#include "preprocess/lines/alignment.h"
#include "preprocess/lines/attribution.h"

/* Appends struct placement. */
void placements_add(GArray *placements, const struct events *events, const GArray *visits);

/* For code that could not be aligned: only a statement's own call or marker shows that it ran. */
void placements_add_unaligned(GArray *placements, const struct events *events);

/* The rank of what happens at an observation. One less is just before it. */
static inline uint32_t observation_rank(uint32_t observation)
{
	return 2 * observation + 2;
}
