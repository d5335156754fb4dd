/*
 * A network of arcs in which as much flows into each node as out of it, and what that says about
 * the range of each arc. It knows nothing of maps: solver.c makes one for each machine function.
 */
#pragma once

#include "lib/flow/solver.h"

/* The node where every walk starts and ends. Nothing circles without having come from here. */
#define NETWORK_OUTSIDE 0

struct network_arc {
	uint32_t from, to; /* different nodes */
	struct count count;
};

/* Narrows the counts of the arcs. If no flow fits them it is false, and they mean nothing. */
bool network_narrow(struct network_arc *arcs, uint32_t arc_count, uint32_t node_count);
