/*
 * What the passes of attribution share: a function's line-table rows by block, the source CFG of
 * each inlined scope, and the placements made so far.
 */
#pragma once

#include "preprocess/lines/attribution.h"

/* A row, in a block. */
struct block_row {
	struct place place;
	uint64_t address;
	uint32_t block; /* counted from the routine's first, as are all blocks here */
	uint32_t flags; /* for the placements made of it */
};

struct loop_place {
	uint32_t header; /* of the innermost loop, or MAP_NONE */
	uint32_t depth;
};

struct attribution_context {
	const struct flowgraph *graph;
	const struct function_info *debuginfo;
	struct cfg_cache *cfgs;
	bool by_markers;		  /* the rows are markers, not the rows of instructions */
	const bool *wanted;		  /* by scope */
	const struct source_cfg **cfg_of; /* by scope; NULL if it is unknown or not wanted */
	struct digraph flow;	  /* its root is an extra node, which leads to each open block */
	struct loop_place *loops; /* by block */
	GArray *rows;
	struct map_span *rows_of; /* by block */
	GArray **left_at; /* by block: the last places run, where that may not be its last row */
	GArray *placements;
};

void context_init(struct attribution_context *context, const struct flowgraph *graph,
		  struct cfg_cache *cfgs, const bool *wanted, bool by_markers);
void context_clear(struct attribution_context *context);

static inline struct block_row *context_row(const struct attribution_context *context,
					    uint32_t index)
{
	return &g_array_index(context->rows, struct block_row, index);
}

static inline struct map_block *context_block(const struct attribution_context *context,
					      uint32_t block)
{
	return map_block(context->graph->map, context->graph->blocks.first + block);
}

/* The block's last instruction, as a row. Its place may have no file. */
struct block_row context_exit(const struct attribution_context *context, uint32_t block);

/* The node that `place` is in, in the source CFG of its own scope, or MAP_NONE. */
uint32_t context_node(const struct attribution_context *context, const struct place *place);

/* The node in `scope` that the place is in, or is inlined at; MAP_NONE if there is none. */
uint32_t context_node_in(const struct attribution_context *context, struct place place,
			 uint32_t scope);

/* Whether some instruction of the row's block is from its statement, which ties it there. */
bool context_row_has_code(const struct attribution_context *context, const struct block_row *row);

/*
 * The places of the nearest rows on the ways to the end of a block, or on from there. NULL stands
 * for the routine's entry or exit.
 */
GPtrArray *context_rows_until(const struct attribution_context *context, uint32_t block);
GPtrArray *context_rows_after(const struct attribution_context *context, uint32_t block);

/*
 * Adds a placement for the row, if its line is one that is reported. `edge` is the map's, or
 * MAP_NONE.
 */
void context_place(struct attribution_context *context, const struct block_row *row, uint32_t edge,
		   uint32_t flags);

/*
 * The same at the row's position for each line of a node in `scope`, or the first if `flags`
 * prove.
 */
void context_place_node(struct attribution_context *context, const struct block_row *row,
			uint32_t scope, uint32_t node, uint32_t edge, uint32_t flags);
