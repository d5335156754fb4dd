/* A directed graph of numbered nodes, and its dominators. Machine code and source both use it. */
#pragma once

#include <stdbool.h>

#include "lib/util/array.h"
#include "lib/util/span.h"

struct arc {
	uint32_t from, to;
};

struct digraph {
	uint32_t count;
	struct map_span *next, *previous; /* for each node, in `neighbours` */
	uint32_t *neighbours;
	/*
	 * The nearest node on every path from the root; MAP_NONE for the root and unreached nodes.
	 */
	uint32_t *dominator;
	uint32_t *order; /* reverse postorder: a node's is above its dominator's. 0 if unreached */
	uint32_t *by_order; /* its inverse, with MAP_NONE for the numbers that no node has */
};

/* `arcs` is an array of struct arc. */
void digraph_init(struct digraph *graph, uint32_t count, GArray *arcs, uint32_t root);
void digraph_clear(struct digraph *graph);

/* Whether every path from the root to `node` passes `dominator`, or they are the same. */
bool digraph_dominates(const struct digraph *graph, uint32_t dominator, uint32_t node);

/* Whether there is a way from the node back to itself. */
bool digraph_is_on_cycle(const struct digraph *graph, uint32_t node);
