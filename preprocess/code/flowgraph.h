/* Cuts a machine function's instructions into blocks, and adds those and their edges to the map. */
#pragma once

#include "debuginfo/function_info.h"
#include "preprocess/code/disassembler.h"

/* What the planner keeps of a block beside its row in the map. */
struct block_code {
	bool is_landing_pad;
	struct map_span instructions; /* in the listing */
	struct map_span in_edges;     /* in flowgraph.in_edges */
};

struct flowgraph {
	struct map *map;
	const struct function_info *debuginfo;
	struct disassembler *disassembler;
	struct disassembly *disassembly;
	struct map_span blocks;	 /* in the map; the first is the entry */
	struct block_code *code; /* one for each of `blocks` */
	uint32_t *block_of; /* for each instruction; MAP_NONE for padding that nothing reaches */
	uint32_t *in_edges; /* edges, grouped by the block that they lead to */
};

/*
 * `cuts` are further addresses where a block must start. The blocks have no exit or statements yet.
 */
struct flowgraph *flowgraph_new(struct map *map, uint32_t machine_function,
				struct disassembler *disassembler,
				const struct function_info *debuginfo, GArray *cuts);
void flowgraph_free(struct flowgraph *graph);

/*
 * Starts a new block at an instruction inside one. The graph must be the map's last, and have no
 * statements or sites yet. Later blocks and edges move up by one. Gives the edge into the new
 * block.
 */
uint32_t flowgraph_split(struct flowgraph *graph, uint64_t address);

typedef struct flowgraph Flowgraph;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flowgraph, flowgraph_free)

static inline struct block_code *flowgraph_code(const struct flowgraph *graph, uint32_t block)
{
	return &graph->code[block - graph->blocks.first];
}

static inline struct instruction *flowgraph_last(const struct flowgraph *graph, uint32_t block)
{
	struct map_span span = flowgraph_code(graph, block)->instructions;

	return disassembly_at(graph->disassembly, span.first + span.count - 1);
}

/* The block with an instruction that starts at `address`, or MAP_NONE. */
uint32_t flowgraph_block_at(const struct flowgraph *graph, uint64_t address);
