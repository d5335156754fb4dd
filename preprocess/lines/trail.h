/*
 * A routine's rows laid out along its blocks, beside the source CFG: the evidence that the
 * rules of attribution weigh, and the marks that they make of it.
 */
#pragma once

#include "preprocess/lines/attribution.h"

/* A row, in a block. */
struct clue {
	struct place place;
	uint64_t address;
	uint32_t block; /* counted from the routine's first, as are all blocks here */
	uint32_t flags; /* for the marks made of it */
};

struct loop_place {
	uint32_t header; /* of the innermost loop, or MAP_NONE */
	uint32_t depth;
};

struct trail {
	const struct flowgraph *graph;
	const struct body *body;
	struct outlines *outlines;
	bool by_markers;		  /* the clues are markers, not the rows of instructions */
	const bool *wanted;		  /* by scope */
	const struct source_cfg **cfg_of; /* by scope; NULL if it is unknown or not wanted */
	struct digraph flow;	  /* its root is an extra node, which leads to each open block */
	struct loop_place *loops; /* by block */
	GArray *clues;
	struct map_span *clues_of; /* by block */
	GArray **left_at; /* by block: the last places run, where that may not be its last clue */
	GArray *marks;
};

void trail_init(struct trail *trail, const struct flowgraph *graph, struct outlines *outlines,
		const bool *wanted, bool by_markers);
void trail_clear(struct trail *trail);

static inline struct clue *trail_clue(const struct trail *trail, uint32_t index)
{
	return &g_array_index(trail->clues, struct clue, index);
}

static inline struct map_block *trail_block(const struct trail *trail, uint32_t block)
{
	return map_block(trail->graph->map, trail->graph->blocks.first + block);
}

/* The block's last instruction, as a clue. Its place may have no file. */
struct clue trail_exit(const struct trail *trail, uint32_t block);

/* The node that `place` is in, in the source CFG of its own scope, or MAP_NONE. */
uint32_t trail_node(const struct trail *trail, const struct place *place);

/* The node in `scope` that the place is in, or is inlined at; MAP_NONE if there is none. */
uint32_t trail_node_in(const struct trail *trail, struct place place, uint32_t scope);

/* Whether some instruction of the clue's block is from its statement, which ties it there. */
bool trail_clue_has_code(const struct trail *trail, const struct clue *clue);

/*
 * The places of the nearest clues on the ways to the end of a block, or on from there. NULL stands
 * for the routine's entry or exit.
 */
GPtrArray *trail_clues_until(const struct trail *trail, uint32_t block);
GPtrArray *trail_clues_after(const struct trail *trail, uint32_t block);

/*
 * Adds a mark for the clue, if its line is one that is reported. `edge` is the map's, or MAP_NONE.
 */
void trail_mark(struct trail *trail, const struct clue *clue, uint32_t edge, uint32_t flags);

/*
 * The same at the clue's position for each line of a node in `scope`, or the first if `flags`
 * prove.
 */
void trail_mark_node(struct trail *trail, const struct clue *clue, uint32_t scope, uint32_t node,
		     uint32_t edge, uint32_t flags);
