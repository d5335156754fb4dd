#include "preprocess/lines/attribution.h"

#include "preprocess/lines/debts.h"
#include "preprocess/lines/implication.h"
#include "preprocess/lines/markers.h"
#include "preprocess/lines/speculation.h"
#include "preprocess/lines/tally.h"
#include "preprocess/lines/witnesses.h"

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

/* Doubt and implication say only whether a line ran, so one such mark is enough, or a surer one. */
static bool mark_is_covered(const struct mark *mark, const struct mark *by)
{
	uint32_t weakness = by->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED);

	if (by == mark || !place_same_line(&by->place, &mark->place) ||
	    (by->edge != MAP_NONE && by->edge != mark->edge))
		return false;
	if (weakness == (mark->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED)))
		return by < mark || by->edge != mark->edge;
	return weakness == 0;
}

/* The marks must be in order of block. */
static GArray *marks_thin(const GArray *marks)
{
	GArray *kept = array_new(struct mark);
	const struct mark *first = NULL;

	array_each (const struct mark, mark, marks) {
		bool covered = false;

		if (!first || first->block != mark->block)
			first = mark;
		if (mark->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED))
			for (const struct mark *by = first;
			     by < mark_end && by->block == mark->block && !covered; by++)
				covered = mark_is_covered(mark, by);
		if (!covered)
			array_add(struct mark, kept, mark->place, mark->address, mark->block,
				  mark->edge, mark->flags & ~MARK_MOVED);
	}
	return kept;
}

static int mark_compare_position(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	return COMPARE(a->block, b->block) ?: COMPARE(a->address, b->address);
}

/* Appends the marks of the wanted scopes that have markers, or of those that have none. */
static void marks_add(GArray *marks, const struct flowgraph *graph, struct outlines *outlines,
		      const bool *wanted, bool by_markers, bool keep_edges)
{
	g_autofree bool *chosen = g_new(bool, graph->body->scopes->len);
	struct trail trail;
	bool any = false;

	for (uint32_t scope = 0; scope < graph->body->scopes->len; scope++) {
		chosen[scope] =
			wanted[scope] && body_scope_has_markers(graph->body, scope) == by_markers;
		any |= chosen[scope];
	}
	if (!any)
		return;
	trail_init(&trail, graph, outlines, chosen, by_markers);
	if (by_markers) {
		markers_attribute(&trail);
		witnesses_hear(&trail);
	} else {
		speculation_attribute(&trail);
	}
	if (!keep_edges)
		marks_settle(&trail);
	g_array_sort_with_data(trail.marks, mark_compare_flow, &trail);
	tally_flag(&trail);
	implication_add(&trail);
	debts_add(&trail);
	g_array_append_vals(marks, trail.marks->data, trail.marks->len);
	trail_clear(&trail);
}

GArray *attribution_run(const struct flowgraph *graph, struct outlines *outlines,
			const bool *wanted, bool keep_edges)
{
	g_autoptr(GArray) marks = array_new(struct mark);

	marks_add(marks, graph, outlines, wanted, true, keep_edges);
	marks_add(marks, graph, outlines, wanted, false, keep_edges);
	g_array_sort(marks, mark_compare_position);
	return marks_thin(marks);
}
