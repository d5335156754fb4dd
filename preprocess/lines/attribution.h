/*
 * Gives each statement to the block or edge whose running shows that it ran. docs/truth.md has the
 * rules.
 */
#pragma once

#include "preprocess/code/flowgraph.h"
#include "preprocess/lines/cfg_cache.h"

/* A statement in the making: see struct map_statement. */
struct placement {
	struct place place;
	uint64_t address; /* of the instruction that it comes before */
	uint32_t block, edge;
	uint32_t flags;
};

/*
 * `wanted` says for each scope whether its statements matter. With `keep_edges` a statement stays
 * at its own address, where its values are. Gives struct placement, block by block.
 */
GArray *attribution_run(const struct flowgraph *graph, struct cfg_cache *cfgs, const bool *wanted,
			bool keep_edges);
