#include "preprocess/lines/markers.h"

#include "preprocess/lines/alignment.h"
#include "preprocess/lines/source_distance.h"

/* One way to a run of markers. */
struct block_arrival {
	uint32_t edge; /* MAP_NONE if it is the only way */
	GPtrArray
		*origins; /* the markers that it can have come from; NULL for the routine's entry */
	struct approach approach;
	bool loops;   /* it is the jump back to the top of a loop */
	bool aligned; /* `fit` says where it goes on from `origins` */
	struct marker_alignment fit;
};

/* What is known of a block's markers while they are gone through in order. */
struct block_walk {
	struct attribution_context *context;
	uint32_t block, end; /* the row after its last */
	GPtrArray *onward;
	GArray *arrivals;
};

static void arrival_clear(void *element)
{
	struct block_arrival *arrival = element;

	g_ptr_array_unref(arrival->origins);
	g_clear_pointer(&arrival->approach.other_ways, g_ptr_array_unref);
}

static void arrivals_find(struct block_walk *walk)
{
	const struct flowgraph *graph = walk->context->graph;
	struct map_span edges = graph->code[walk->block].arrivals;
	bool open = context_block(walk->context, walk->block)->flags & BLOCK_OPEN_IN;
	bool label_may_hide = false;

	/* Padding shows that the label was aligned, and so that it comes before every marker. */
	span_each (i, edges) {
		const struct map_edge *edge = map_edge(graph->map, graph->arrivals[i]);

		label_may_hide |=
			edge->kind == EDGE_FALL && !flowgraph_last(graph, edge->from)->padding;
	}
	span_each (i, edges) {
		const struct map_edge *edge = map_edge(graph->map, graph->arrivals[i]);
		struct approach approach = {
			.jumps = edge->kind != EDGE_FALL && edges.count > 1,
			.other_ways = map_block(graph->map, edge->from)->end == END_BRANCHES
					      ? context_rows_after(walk->context,
								   edge->from - graph->blocks.first)
					      : NULL,
			.label_may_hide = label_may_hide,
			.may_be_false = map_block(graph->map, edge->from)->end == END_SWITCHES
		};

		array_add(struct block_arrival, walk->arrivals,
			  edges.count > 1 || open ? graph->arrivals[i] : MAP_NONE,
			  context_rows_until(walk->context, edge->from - graph->blocks.first),
			  .approach = approach,
			  .loops = digraph_dominates(&walk->context->flow, walk->block,
						     edge->from - graph->blocks.first));
	}
}

static void arrival_move_to(struct block_arrival *arrival, const struct block_row *row)
{
	g_clear_pointer(&arrival->approach.other_ways, g_ptr_array_unref);
	g_ptr_array_set_size(arrival->origins, 0);
	g_ptr_array_add(arrival->origins, (void *)&row->place);
	*arrival = (struct block_arrival){ .edge = arrival->edge,
					   .origins = arrival->origins,
					   .loops = arrival->loops };
}

static void arrivals_unite(struct block_walk *walk, const struct block_row *row)
{
	g_array_set_size(walk->arrivals, 0);
	array_add(struct block_arrival, walk->arrivals, .edge = MAP_NONE,
		  .origins = g_ptr_array_new());
	arrival_move_to(&g_array_index(walk->arrivals, struct block_arrival, 0), row);
}

/* Aligns the ways in that have just come to the row at `first`. */
static void arrivals_align(struct block_walk *walk, uint32_t first)
{
	struct marker_run run = run_make(walk->context, first, walk->end, walk->onward);
	bool explained = false;

	array_each (struct block_arrival, arrival, walk->arrivals) {
		if (arrival->loops)
			continue;
		explained |= arrival->aligned && arrival->fit.sure == first;
		for (guint i = 0; i < arrival->origins->len && !arrival->aligned; i++)
			explained = explained || run_is_near(&run, arrival->origins->pdata[i]);
	}
	array_each (struct block_arrival, arrival, walk->arrivals) {
		if (arrival->aligned)
			continue;
		arrival->approach.explained = explained;
		arrival->fit = run_align(&run, arrival->origins, arrival->approach);
		arrival->aligned = true;
	}
}

struct marker_gap {
	struct attribution_context *context;
	const struct block_row *at;
	uint32_t edge;
	bool sure; /* that the path goes through this gap */
};

static void gap_place(void *data, uint32_t scope, uint32_t node, bool certain)
{
	const struct marker_gap *gap = data;

	context_place_node(gap->context, gap->at, scope, node, gap->edge,
			   certain && gap->sure ? 0 : STATEMENT_DOUBTFUL);
}

/* The statements between two markers ran too, though their own markers here were dropped. */
static void arrival_fill_gap(const struct block_walk *walk, const struct block_arrival *arrival,
			     const struct block_row *at, const struct place *to, bool sure)
{
	struct marker_gap gap = { walk->context, at, arrival->edge,
				  sure && arrival->origins->len == 1 &&
					  !(at->flags & STATEMENT_DOUBTFUL) };

	for (guint i = 0; i < arrival->origins->len; i++)
		source_distance(walk->context, arrival->origins->pdata[i], to, gap_place, &gap);
}

/* A block that jumps to the code of a statement may have had a copy of its marker already. */
static bool arrival_has_begun(const struct block_arrival *arrival, const struct place *place)
{
	for (guint i = 0; i < arrival->origins->len; i++) {
		const struct place *origin = arrival->origins->pdata[i];

		if (!origin || !place_same_line(origin, place) || origin->column != place->column)
			return false;
	}
	return arrival->origins->len && arrival->edge != MAP_NONE && !arrival->loops;
}

/* Places the row for the ways in that run it: once for all, or for each on its own. */
static void walk_advance(struct block_walk *walk, uint32_t index)
{
	struct attribution_context *context = walk->context;
	const struct block_row *row = context_row(context, index);
	bool all_sure = true;
	guint begun = 0;

	arrivals_align(walk, index);
	array_each (struct block_arrival, arrival, walk->arrivals) {
		const struct marker_alignment *fit = &arrival->fit;

		all_sure &= fit->sure == index;
		begun += arrival_has_begun(arrival, &row->place);
		if (index == fit->maybe || index == fit->sure)
			arrival_fill_gap(walk, arrival, row, &row->place,
					 fit->maybe == fit->sure && !fit->merged);
	}
	if (all_sure && (!begun || begun == walk->arrivals->len)) {
		context_place(context, row, MAP_NONE, begun ? STATEMENT_CONTINUES : 0);
		arrivals_unite(walk, row);
		return;
	}
	array_each (struct block_arrival, arrival, walk->arrivals) {
		if (index >= arrival->fit.maybe)
			context_place(context, row, arrival->edge,
				      index < arrival->fit.sure ? STATEMENT_DOUBTFUL
				      : arrival_has_begun(arrival, &row->place)
					      ? STATEMENT_CONTINUES
					      : 0);
		if (index == arrival->fit.sure)
			arrival_move_to(arrival, row);
	}
	if (context_block(context, walk->block)->flags & BLOCK_OPEN_IN)
		context_place(context, row, MAP_NONE, STATEMENT_DOUBTFUL);
}

/* Whether the block ends in a branch between statements, rather than one inside a macro. */
static bool walk_parts(const struct block_walk *walk)
{
	const struct attribution_context *context = walk->context;
	const struct place *last = &context_row(context, walk->end - 1)->place;
	uint32_t node = context_node(context, last);

	return context->flow.next[walk->block].count > 1 &&
	       (node == MAP_NONE ||
		source_cfg_node(context->cfg_of[last->scope], node)->kind != NODE_SIMPLE ||
		context_node_in(context, context_exit(context, walk->block).place, last->scope) !=
			node);
}

/*
 * Notes where a way in that passed over the block's last marker goes on from. Code is taken to stay
 * merged past a branch only if the source shows the next_identical.
 */
static void arrival_leave(const struct block_walk *walk, const struct block_arrival *arrival,
			  GArray *places)
{
	struct marker_run run = run_make(walk->context, walk->context->rows_of[walk->block].first,
					 walk->end, walk->onward);

	for (guint i = 0; i < arrival->origins->len; i++) {
		const struct place *origin = arrival->origins->pdata[i];
		struct place left = origin ? *origin : (struct place){ .scope = MAP_NONE };
		bool is_new = !arrival->fit.merged || run_follow_twins(&run, origin, &left) ||
			      !walk_parts(walk);

		array_each (struct place, place, places)
			is_new &= !place_same_line(place, &left) || place->column != left.column;
		if (is_new)
			g_array_append_val(places, left);
	}
}

static void walk_leave(struct block_walk *walk)
{
	GArray *places = array_new(struct place);
	bool last_may_run = false;

	array_each (struct block_arrival, arrival, walk->arrivals) {
		last_may_run |= !arrival->aligned || arrival->fit.maybe < walk->end;
		if (arrival->aligned)
			arrival_leave(walk, arrival, places);
	}
	if (last_may_run || !places->len)
		g_array_append_val(places, context_row(walk->context, walk->end - 1)->place);
	walk->context->left_at[walk->block] = places;
}

static bool place_is_wanted(const struct attribution_context *context, const struct place *place)
{
	return place && context->wanted[place->scope];
}

static bool walk_is_wanted(const struct block_walk *walk, uint32_t first)
{
	array_each (struct block_arrival, arrival, walk->arrivals)
		for (guint i = 0; i < arrival->origins->len; i++)
			if (place_is_wanted(walk->context, arrival->origins->pdata[i]))
				return true;
	for (uint32_t i = first; i < walk->end; i++)
		if (place_is_wanted(walk->context, &context_row(walk->context, i)->place))
			return true;
	return false;
}

static void block_attribute(struct attribution_context *context, uint32_t block)
{
	g_autoptr(GArray) arrivals = array_new(struct block_arrival);
	struct map_span rows = context->rows_of[block];
	struct block_walk walk = { context, block, rows.first + rows.count, NULL, arrivals };
	struct block_row last = context_exit(context, block);

	g_array_set_clear_func(arrivals, arrival_clear);
	if (block > 0)
		arrivals_find(&walk);
	if (!walk_is_wanted(&walk, rows.first))
		return;

	g_autoptr(GPtrArray) onward = context_rows_after(context, block);

	walk.onward = onward;
	span_each (i, rows)
		walk_advance(&walk, i);
	if (rows.count)
		walk_leave(&walk);
	if (context_block(context, block)->end == END_RETURNS)
		array_each (struct block_arrival, arrival, arrivals)
			arrival_fill_gap(&walk, arrival, &last, NULL, !arrival->aligned);
}

void markers_attribute(struct attribution_context *context)
{
	for (uint32_t i = 1; i <= context->flow.count; i++) {
		uint32_t block = context->flow.by_order[i];

		if (block < context->graph->blocks.count &&
		    (context->rows_of[block].count ||
		     context_block(context, block)->end == END_RETURNS))
			block_attribute(context, block);
	}
}
