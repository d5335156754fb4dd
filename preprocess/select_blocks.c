#include "preprocess/select_blocks.h"

/* What depends on the way into a block stays with its head. */
static bool placement_is_on_entry(const struct placement *placement)
{
	return placement->edge != MAP_NONE ||
	       placement->flags & (STATEMENT_VIA | STATEMENT_FROM_OUTSIDE);
}

static void block_split(struct flowgraph *graph, GArray *placements, uint64_t address)
{
	uint32_t head = flowgraph_block_at(graph, address);
	uint32_t new_edge = flowgraph_split(graph, address);
	bool is_past_select = false;

	array_each (struct placement, placement, placements) {
		is_past_select |= placement->select_address == address;
		placement->block += placement->block > head ||
				    (is_past_select && !placement_is_on_entry(placement));
		placement->edge += placement->edge != MAP_NONE && placement->edge >= new_edge;
		placement->via += placement->flags & STATEMENT_VIA && placement->via >= new_edge;
	}
}

void select_blocks_split(struct flowgraph *graph, GArray *placements)
{
	bool has_split = false;

	array_each (struct placement, placement, placements)
		if (placement->select_address &&
		    placement->select_address != map_block(graph->map, placement->block)->address) {
			block_split(graph, placements, placement->select_address);
			has_split = true;
		}
	if (has_split)
		g_array_sort_with_data(placements, placement_compare_block, NULL);
}
