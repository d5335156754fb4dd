#include "preprocess/lines/attribution.h"

#include "preprocess/lines/call_order.h"
#include "preprocess/lines/count_selection.h"
#include "preprocess/lines/dominators.h"
#include "preprocess/lines/markers.h"
#include "preprocess/lines/post_dominators.h"
#include "preprocess/lines/speculation.h"

/* For the time of the sort: the placement was moved to the end of its block. */
#define PLACEMENT_MOVED (1U << 31)

/* An edge that is the only way out of its block needs no inference: its placements end that block.
 */
static void placements_settle(struct attribution_context *context)
{
	const struct flowgraph *graph = context->graph;

	array_each (struct placement, placement, context->placements) {
		if (placement->edge == MAP_NONE)
			continue;

		uint32_t index = map_edge(graph->map, placement->edge)->from;
		const struct map_block *from = map_block(graph->map, index);

		if (from->edges.count == 1 && !(from->flags & BLOCK_OPEN_OUT) &&
		    from->end <= END_JUMPS && index != placement->block)
			*placement =
				(struct placement){ placement->place,
						    flowgraph_last(graph, index)->address, index,
						    MAP_NONE, placement->flags | PLACEMENT_MOVED };
	}
}

static int placement_compare_flow(const void *left, const void *right, void *data)
{
	const struct attribution_context *context = data;
	const struct placement *a = left, *b = right;
	const uint32_t *order = context->flow.order - context->graph->blocks.first;

	return COMPARE(order[a->block], order[b->block])
		       ?: COMPARE(a->flags & PLACEMENT_MOVED, b->flags & PLACEMENT_MOVED);
}

/* Doubt and implication say only whether a line ran, so one such placement is enough, or a surer
 * one. */
static bool placement_is_covered(const struct placement *placement, const struct placement *by)
{
	uint32_t weakness = by->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED);

	if (by == placement || !place_same_line(&by->place, &placement->place) ||
	    (by->edge != MAP_NONE && by->edge != placement->edge))
		return false;
	if (weakness == (placement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED)))
		return by < placement || by->edge != placement->edge;
	return weakness == 0;
}

/* The placements must be in order of block. */
static GArray *placements_thin(const GArray *placements)
{
	GArray *kept = array_new(struct placement);
	const struct placement *first = NULL;

	array_each (const struct placement, placement, placements) {
		bool covered = false;

		if (!first || first->block != placement->block)
			first = placement;
		if (placement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED))
			for (const struct placement *by = first;
			     by < placement_end && by->block == placement->block && !covered; by++)
				covered = placement_is_covered(placement, by);
		if (!covered)
			array_add(struct placement, kept, placement->place, placement->address,
				  placement->block, placement->edge,
				  placement->flags & ~PLACEMENT_MOVED);
	}
	return kept;
}

static int placement_compare_position(const void *left, const void *right)
{
	const struct placement *a = left, *b = right;

	return COMPARE(a->block, b->block) ?: COMPARE(a->address, b->address);
}

/* Appends the placements of the wanted scopes that have markers, or of those that have none. */
static void placements_add(GArray *placements, const struct flowgraph *graph,
			   struct cfg_cache *cfgs, const bool *wanted, bool by_markers,
			   bool keep_edges)
{
	g_autofree bool *chosen = g_new(bool, graph->debuginfo->scopes->len);
	struct attribution_context context;
	bool any = false;

	for (uint32_t scope = 0; scope < graph->debuginfo->scopes->len; scope++) {
		chosen[scope] = wanted[scope] && function_info_scope_has_markers(
							 graph->debuginfo, scope) == by_markers;
		any |= chosen[scope];
	}
	if (!any)
		return;
	context_init(&context, graph, cfgs, chosen, by_markers);
	if (by_markers) {
		markers_attribute(&context);
		call_order_check(&context);
	} else {
		speculation_attribute(&context);
	}
	if (!keep_edges)
		placements_settle(&context);
	g_array_sort_with_data(context.placements, placement_compare_flow, &context);
	counts_select(&context);
	dominators_infer(&context);
	post_dominators_infer(&context);
	g_array_append_vals(placements, context.placements->data, context.placements->len);
	context_clear(&context);
}

GArray *attribution_run(const struct flowgraph *graph, struct cfg_cache *cfgs, const bool *wanted,
			bool keep_edges)
{
	g_autoptr(GArray) placements = array_new(struct placement);

	placements_add(placements, graph, cfgs, wanted, true, keep_edges);
	placements_add(placements, graph, cfgs, wanted, false, keep_edges);
	g_array_sort(placements, placement_compare_position);
	return placements_thin(placements);
}
