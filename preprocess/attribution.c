#include "preprocess/attribution.h"

#include "preprocess/implication.h"
#include "preprocess/markers.h"
#include "preprocess/speculation.h"
#include "preprocess/tally.h"

/* For the time of the sort: the mark was moved to the end of its block. */
#define MARK_MOVED (1U << 31)

/* An edge that is the only way out of its block needs no inference: its marks end that block. */
static void marks_settle(struct trail *trail)
{
	const struct flowgraph *graph = trail->graph;

	array_each (struct mark, mark, trail->marks) {
		if (mark->edge == MAP_NONE)
			continue;

		uint32_t index = map_edge(graph->map, mark->edge)->from;
		const struct map_block *from = map_block(graph->map, index);

		if (from->edges.count == 1 && !(from->flags & BLOCK_OPEN_OUT) &&
		    from->end <= END_JUMPS && index != mark->block)
			*mark = (struct mark){ mark->place, flowgraph_last(graph, index)->address,
					       index, MAP_NONE, mark->flags | MARK_MOVED };
	}
}

static int mark_compare_flow(const void *left, const void *right, void *context)
{
	const struct trail *trail = context;
	const struct mark *a = left, *b = right;
	const uint32_t *order = trail->flow.order - trail->graph->blocks.first;

	return COMPARE(order[a->block], order[b->block])
		       ?: COMPARE(a->flags & MARK_MOVED, b->flags & MARK_MOVED);
}

static int mark_compare_block(const void *a, const void *b)
{
	return COMPARE(((const struct mark *)a)->block, ((const struct mark *)b)->block);
}

GArray *attribution_run(const struct flowgraph *graph, struct outlines *outlines,
			const bool *wanted)
{
	struct trail trail;

	trail_init(&trail, graph, outlines, wanted);
	if (graph->body->has_markers)
		markers_attribute(&trail);
	else
		speculation_attribute(&trail);
	marks_settle(&trail);
	g_array_sort_with_data(trail.marks, mark_compare_flow, &trail);
	tally_flag(&trail);
	implication_add(&trail);
	array_each (struct mark, mark, trail.marks)
		mark->flags &= ~MARK_MOVED;
	g_array_sort(trail.marks, mark_compare_block);

	GArray *marks = g_array_ref(trail.marks);

	trail_clear(&trail);
	return marks;
}
