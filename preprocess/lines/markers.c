#include "preprocess/lines/markers.h"

#include "preprocess/lines/alignment.h"
#include "preprocess/lines/detour.h"

/* One way to a run of markers. */
struct arrival {
	uint32_t edge; /* MAP_NONE if it is the only way */
	GPtrArray
		*origins; /* the markers that it can have come from; NULL for the routine's entry */
	struct approach approach;
	bool loops;   /* it is the jump back to the top of a loop */
	bool aligned; /* `fit` says where it goes on from `origins` */
	struct alignment fit;
};

/* What is known of a block's markers while they are gone through in order. */
struct passage {
	struct trail *trail;
	uint32_t block, end; /* the clue after its last */
	GPtrArray *onward;
	GArray *arrivals;
};

static void arrival_clear(void *element)
{
	struct arrival *arrival = element;

	g_ptr_array_unref(arrival->origins);
	g_clear_pointer(&arrival->approach.other_ways, g_ptr_array_unref);
}

static void arrivals_find(struct passage *passage)
{
	const struct flowgraph *graph = passage->trail->graph;
	struct map_span edges = graph->code[passage->block].arrivals;
	bool open = trail_block(passage->trail, passage->block)->flags & BLOCK_OPEN_IN;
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
					      ? trail_clues_after(passage->trail,
								  edge->from - graph->blocks.first)
					      : NULL,
			.label_may_hide = label_may_hide,
			.may_be_false = map_block(graph->map, edge->from)->end == END_SWITCHES
		};

		array_add(struct arrival, passage->arrivals,
			  edges.count > 1 || open ? graph->arrivals[i] : MAP_NONE,
			  trail_clues_until(passage->trail, edge->from - graph->blocks.first),
			  .approach = approach,
			  .loops = digraph_dominates(&passage->trail->flow, passage->block,
						     edge->from - graph->blocks.first));
	}
}

static void arrival_move_to(struct arrival *arrival, const struct clue *clue)
{
	g_clear_pointer(&arrival->approach.other_ways, g_ptr_array_unref);
	g_ptr_array_set_size(arrival->origins, 0);
	g_ptr_array_add(arrival->origins, (void *)&clue->place);
	*arrival = (struct arrival){ .edge = arrival->edge,
				     .origins = arrival->origins,
				     .loops = arrival->loops };
}

static void arrivals_unite(struct passage *passage, const struct clue *clue)
{
	g_array_set_size(passage->arrivals, 0);
	array_add(struct arrival, passage->arrivals, .edge = MAP_NONE,
		  .origins = g_ptr_array_new());
	arrival_move_to(&g_array_index(passage->arrivals, struct arrival, 0), clue);
}

/* Aligns the ways in that have just come to the clue at `first`. */
static void arrivals_align(struct passage *passage, uint32_t first)
{
	struct run run = run_make(passage->trail, first, passage->end, passage->onward);
	bool explained = false;

	array_each (struct arrival, arrival, passage->arrivals) {
		if (arrival->loops)
			continue;
		explained |= arrival->aligned && arrival->fit.sure == first;
		for (guint i = 0; i < arrival->origins->len && !arrival->aligned; i++)
			explained = explained || run_is_near(&run, arrival->origins->pdata[i]);
	}
	array_each (struct arrival, arrival, passage->arrivals) {
		if (arrival->aligned)
			continue;
		arrival->approach.explained = explained;
		arrival->fit = run_align(&run, arrival->origins, arrival->approach);
		arrival->aligned = true;
	}
}

struct gap {
	struct trail *trail;
	const struct clue *at;
	uint32_t edge;
	bool sure; /* that the path goes through this gap */
};

static void gap_mark(void *context, uint32_t scope, uint32_t node, bool certain)
{
	const struct gap *gap = context;

	trail_mark_node(gap->trail, gap->at, scope, node, gap->edge,
			certain && gap->sure ? 0 : STATEMENT_DOUBTFUL);
}

/* The statements between two markers ran too, though their own markers here were dropped. */
static void arrival_fill_gap(const struct passage *passage, const struct arrival *arrival,
			     const struct clue *at, const struct place *to, bool sure)
{
	struct gap gap = { passage->trail, at, arrival->edge,
			   sure && arrival->origins->len == 1 &&
				   !(at->flags & STATEMENT_DOUBTFUL) };

	for (guint i = 0; i < arrival->origins->len; i++)
		detour_measure(passage->trail, arrival->origins->pdata[i], to, gap_mark, &gap);
}

/* A block that jumps to the code of a statement may have had a copy of its marker already. */
static bool arrival_has_begun(const struct arrival *arrival, const struct place *place)
{
	for (guint i = 0; i < arrival->origins->len; i++) {
		const struct place *origin = arrival->origins->pdata[i];

		if (!origin || !place_same_line(origin, place) || origin->column != place->column)
			return false;
	}
	return arrival->origins->len && arrival->edge != MAP_NONE && !arrival->loops;
}

/* Marks the clue for the ways in that run it: once for all, or for each on its own. */
static void passage_advance(struct passage *passage, uint32_t index)
{
	struct trail *trail = passage->trail;
	const struct clue *clue = trail_clue(trail, index);
	bool all_sure = true;
	guint begun = 0;

	arrivals_align(passage, index);
	array_each (struct arrival, arrival, passage->arrivals) {
		const struct alignment *fit = &arrival->fit;

		all_sure &= fit->sure == index;
		begun += arrival_has_begun(arrival, &clue->place);
		if (index == fit->maybe || index == fit->sure)
			arrival_fill_gap(passage, arrival, clue, &clue->place,
					 fit->maybe == fit->sure && !fit->merged);
	}
	if (all_sure && (!begun || begun == passage->arrivals->len)) {
		trail_mark(trail, clue, MAP_NONE, begun ? STATEMENT_CONTINUES : 0);
		arrivals_unite(passage, clue);
		return;
	}
	array_each (struct arrival, arrival, passage->arrivals) {
		if (index >= arrival->fit.maybe)
			trail_mark(trail, clue, arrival->edge,
				   index < arrival->fit.sure		      ? STATEMENT_DOUBTFUL
				   : arrival_has_begun(arrival, &clue->place) ? STATEMENT_CONTINUES
									      : 0);
		if (index == arrival->fit.sure)
			arrival_move_to(arrival, clue);
	}
	if (trail_block(trail, passage->block)->flags & BLOCK_OPEN_IN)
		trail_mark(trail, clue, MAP_NONE, STATEMENT_DOUBTFUL);
}

/* Whether the block ends in a branch between statements, rather than one inside a macro. */
static bool passage_parts(const struct passage *passage)
{
	const struct trail *trail = passage->trail;
	const struct place *last = &trail_clue(trail, passage->end - 1)->place;
	uint32_t node = trail_node(trail, last);

	return trail->flow.next[passage->block].count > 1 &&
	       (node == MAP_NONE ||
		source_cfg_node(trail->cfg_of[last->scope], node)->kind != NODE_SIMPLE ||
		trail_node_in(trail, trail_exit(trail, passage->block).place, last->scope) != node);
}

/*
 * Notes where a way in that passed over the block's last marker goes on from. Code is taken to stay
 * merged past a branch only if the source shows the next_identical.
 */
static void arrival_leave(const struct passage *passage, const struct arrival *arrival,
			  GArray *places)
{
	struct run run = run_make(passage->trail, passage->trail->clues_of[passage->block].first,
				  passage->end, passage->onward);

	for (guint i = 0; i < arrival->origins->len; i++) {
		const struct place *origin = arrival->origins->pdata[i];
		struct place left = origin ? *origin : (struct place){ .scope = MAP_NONE };
		bool is_new = !arrival->fit.merged || run_follow_twins(&run, origin, &left) ||
			      !passage_parts(passage);

		array_each (struct place, place, places)
			is_new &= !place_same_line(place, &left) || place->column != left.column;
		if (is_new)
			g_array_append_val(places, left);
	}
}

static void passage_leave(struct passage *passage)
{
	GArray *places = array_new(struct place);
	bool last_may_run = false;

	array_each (struct arrival, arrival, passage->arrivals) {
		last_may_run |= !arrival->aligned || arrival->fit.maybe < passage->end;
		if (arrival->aligned)
			arrival_leave(passage, arrival, places);
	}
	if (last_may_run || !places->len)
		g_array_append_val(places, trail_clue(passage->trail, passage->end - 1)->place);
	passage->trail->left_at[passage->block] = places;
}

static bool place_is_wanted(const struct trail *trail, const struct place *place)
{
	return place && trail->wanted[place->scope];
}

static bool passage_is_wanted(const struct passage *passage, uint32_t first)
{
	array_each (struct arrival, arrival, passage->arrivals)
		for (guint i = 0; i < arrival->origins->len; i++)
			if (place_is_wanted(passage->trail, arrival->origins->pdata[i]))
				return true;
	for (uint32_t i = first; i < passage->end; i++)
		if (place_is_wanted(passage->trail, &trail_clue(passage->trail, i)->place))
			return true;
	return false;
}

static void block_attribute(struct trail *trail, uint32_t block)
{
	g_autoptr(GArray) arrivals = array_new(struct arrival);
	struct map_span clues = trail->clues_of[block];
	struct passage passage = { trail, block, clues.first + clues.count, NULL, arrivals };
	struct clue last = trail_exit(trail, block);

	g_array_set_clear_func(arrivals, arrival_clear);
	if (block > 0)
		arrivals_find(&passage);
	if (!passage_is_wanted(&passage, clues.first))
		return;

	g_autoptr(GPtrArray) onward = trail_clues_after(trail, block);

	passage.onward = onward;
	span_each (i, clues)
		passage_advance(&passage, i);
	if (clues.count)
		passage_leave(&passage);
	if (trail_block(trail, block)->end == END_RETURNS)
		array_each (struct arrival, arrival, arrivals)
			arrival_fill_gap(&passage, arrival, &last, NULL, !arrival->aligned);
}

void markers_attribute(struct trail *trail)
{
	for (uint32_t i = 1; i <= trail->flow.count; i++) {
		uint32_t block = trail->flow.by_order[i];

		if (block < trail->graph->blocks.count &&
		    (trail->clues_of[block].count || trail_block(trail, block)->end == END_RETURNS))
			block_attribute(trail, block);
	}
}
