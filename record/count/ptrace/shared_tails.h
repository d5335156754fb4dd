/*
 * In a tail that the compiler shared, a statement runs only for the paths that came by one edge.
 * Knowing that the edge was taken and that the code was reached does not show that one path did
 * both. It shows if no other way into the tail was taken in between, as in an elimination.
 */
#pragma once

#include "lib/flow/needed_counts.h"

struct tail_entry {
	uint32_t edge;
	bool is_wanted; /* it is the `via` of something at the tail's end */
};

struct shared_tail {
	struct flow_point end; /* its block, and the edge into that if it has one */
	GArray *entries;       /* every edge by which a path can come in on its way there */
};

/* Gives struct shared_tail, one for each end among the demand's `vias`. */
GArray *shared_tails_find(const struct map *map, const struct demand *demand);
