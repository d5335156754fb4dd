#include "preprocess/markers.h"

#include "preprocess/detour.h"

/* How many blocks without a marker are looked through for one. */
#define MAX_SEARCH 32

/* How many markers beyond those at the join's own address a way in may turn out to skip. */
#define MAX_LOOKAHEAD 12

/* One way into a block: it runs the markers from `sure`, perhaps those from `maybe`, and no others.
 */
struct arrival {
	uint32_t edge;
	uint32_t maybe, sure; /* counted within the block */
	GPtrArray
		*origins; /* the places that it can have come from; NULL for the routine's entry */
	uint32_t first_detour; /* the least from an origin to the block's first marker */
	bool falls;
};

struct join {
	struct trail *trail;
	uint32_t block;
	struct map_span clues;
	uint32_t leading;    /* markers at the block's own address, which may be before its label */
	bool label_is_first; /* nothing falls in, or padding shows that the label was aligned */
	GPtrArray
		*onward; /* the places that can come after the block; NULL for the routine's exit */
	GArray *arrivals;
};

/* Collects the nearest markers from `block` on, going with the flow or against it. */
static void nearest_collect(const struct trail *trail, uint32_t block, bool forward,
			    GPtrArray *places, GArray *visited)
{
	const struct digraph *flow = &trail->flow;

	array_each (uint32_t, seen, visited)
		if (*seen == block)
			return;
	if (visited->len == MAX_SEARCH || block == trail->graph->blocks.count)
		return;
	g_array_append_val(visited, block);

	struct map_span clues = trail->clues_of[block];
	struct map_span beyond = forward ? flow->next[block] : flow->previous[block];

	if (clues.count) {
		g_ptr_array_add(
			places,
			&trail_clue(trail, clues.first + (forward ? 0 : clues.count - 1))->place);
		return;
	}
	if (forward ? !beyond.count : block == 0)
		g_ptr_array_add(places, NULL);
	span_each (i, beyond)
		nearest_collect(trail, flow->neighbours[i], forward, places, visited);
}

static GPtrArray *onward_find(const struct trail *trail, uint32_t block)
{
	GPtrArray *places = g_ptr_array_new();
	g_autoptr(GArray) visited = array_new(uint32_t);

	span_each (i, trail->flow.next[block])
		nearest_collect(trail, trail->flow.neighbours[i], true, places, visited);
	if (!trail->flow.next[block].count)
		g_ptr_array_add(places, NULL);
	return places;
}

/* The detour from `origin` to the block's marker at `index`, or past the last one. */
static uint32_t detour_to(const struct join *join, const struct place *origin, uint32_t index)
{
	uint32_t least = DETOUR_FAR;

	if (index < join->clues.count)
		return detour_measure(join->trail, origin,
				      &trail_clue(join->trail, join->clues.first + index)->place,
				      NULL, NULL);
	for (guint i = 0; i < join->onward->len; i++)
		least = MIN(least, detour_measure(join->trail, origin, join->onward->pdata[i], NULL,
						  NULL));
	return least;
}

/* Finds the first and last of the markers `first` to `last` that are nearest to `origin`. */
static uint32_t nearest_markers(const struct join *join, const struct place *origin, uint32_t first,
				uint32_t last, uint32_t *earliest, uint32_t *latest)
{
	uint32_t least = UINT32_MAX;

	for (uint32_t i = first; i <= last; i++) {
		uint32_t detour = detour_to(join, origin, i);

		if (detour < least)
			*earliest = i;
		if (detour <= least) {
			least = detour;
			*latest = i;
		}
	}
	return least;
}

/* Whether the block's own instructions are from the marker's statement, which ties it to them. */
static bool marker_has_code_here(const struct join *join, uint32_t index)
{
	const struct body *body = join->trail->body;
	const struct map_block *block = trail_block(join->trail, join->block);
	const struct place *marker = &trail_clue(join->trail, join->clues.first + index)->place;

	for (uint32_t i = address_search(body->rows, block->address);
	     i < body->rows->len && body_row(body, i)->address < block->address + block->size;
	     i++) {
		struct place place = body_row(body, i)->place;
		bool describes = i + 1 == body->rows->len ||
				 body_row(body, i + 1)->address > body_row(body, i)->address;

		if (describes && !body_row(body, i)->begins &&
		    body_project(body, &place, marker->scope) && place_same_line(&place, marker))
			return true;
	}
	return false;
}

/* Widens the arrival's range of doubt to allow for coming from `origin`. */
static void arrival_weigh(const struct join *join, struct arrival *arrival,
			  const struct place *origin)
{
	uint32_t first = arrival->falls ? 0 : join->leading;
	uint32_t earliest = 0, latest = 0, merged_earliest = 0, merged_latest = 0;
	uint32_t detour = nearest_markers(join, origin, 0, first, &earliest, &latest);

	if (join->label_is_first)
		latest = earliest;
	for (uint32_t i = earliest; i < latest; i++)
		if (marker_has_code_here(join, i))
			latest = i;
	/* A way in that fits a later marker better ran a twin of these, which was merged with them.
	 */
	if (detour > 0 && first < join->clues.count) {
		uint32_t last = MIN(join->clues.count, join->leading + MAX_LOOKAHEAD);
		uint32_t merged = nearest_markers(join, origin, first + 1, last, &merged_earliest,
						  &merged_latest);

		if (merged <= detour && merged < DETOUR_FAR) {
			earliest = detour == DETOUR_FAR ? merged_earliest : earliest;
			latest = merged_earliest;
			detour = merged;
		}
	}
	if (detour == DETOUR_FAR) {
		earliest = 0;
		latest = join->clues.count;
	}
	arrival->maybe = MIN(arrival->maybe, earliest);
	arrival->sure = MAX(arrival->sure, latest);
}

static void arrivals_find(struct join *join)
{
	const struct flowgraph *graph = join->trail->graph;

	join->label_is_first = true;
	span_each (i, graph->code[join->block].arrivals) {
		const struct map_edge *edge = map_edge(graph->map, graph->arrivals[i]);
		struct arrival arrival = { .edge = graph->arrivals[i],
					   .origins = g_ptr_array_new(),
					   .falls = edge->kind == EDGE_FALL,
					   .first_detour = DETOUR_FAR };
		g_autoptr(GArray) visited = array_new(uint32_t);

		nearest_collect(join->trail, edge->from - graph->blocks.first, false,
				arrival.origins, visited);
		for (guint j = 0; j < arrival.origins->len; j++)
			arrival.first_detour = MIN(arrival.first_detour,
						   detour_to(join, arrival.origins->pdata[j], 0));
		if (arrival.falls && !flowgraph_last(graph, edge->from)->padding)
			join->label_is_first = false;
		g_array_append_val(join->arrivals, arrival);
	}
}

static void arrivals_weigh(struct join *join)
{
	bool explained = false;

	array_each (struct arrival, arrival, join->arrivals)
		explained |= arrival->first_detour < DETOUR_FAR;
	array_each (struct arrival, arrival, join->arrivals) {
		/* With one way in, or none that the source explains, there is only the compiler's
		 * word. */
		if (join->arrivals->len == 1 || !explained || !arrival->origins->len) {
			arrival->sure = arrival->falls || join->label_is_first ? 0 : join->leading;
			continue;
		}
		arrival->maybe = join->clues.count;
		for (guint i = 0; i < arrival->origins->len; i++)
			arrival_weigh(join, arrival, arrival->origins->pdata[i]);
	}
}

struct gap {
	struct trail *trail;
	const struct clue *next;
	uint32_t edge;
	bool sure; /* that the path goes through this gap */
};

static void gap_mark(void *context, uint32_t scope, uint32_t step, bool certain)
{
	const struct gap *gap = context;

	trail_mark_step(gap->trail, gap->next, scope, step, gap->edge,
			certain && gap->sure ? 0 : STATEMENT_DOUBTFUL);
}

/* The statements between two markers ran too, though their own markers here were dropped. */
static void gap_fill(struct trail *trail, const struct place *from, const struct clue *to,
		     uint32_t edge, bool sure)
{
	struct gap gap = { trail, to, edge, sure && !(to->flags & STATEMENT_DOUBTFUL) };

	detour_measure(trail, from, &to->place, gap_mark, &gap);
}

static void arrival_fill_gaps(const struct join *join, const struct arrival *arrival)
{
	uint32_t edge = join->arrivals->len > 1 ? arrival->edge : MAP_NONE;

	if (arrival->sure == join->clues.count)
		return;
	for (guint i = 0; i < arrival->origins->len; i++)
		gap_fill(join->trail, arrival->origins->pdata[i],
			 trail_clue(join->trail, join->clues.first + arrival->sure), edge,
			 arrival->origins->len == 1 && arrival->maybe == arrival->sure);
}

static void clue_mark(const struct join *join, uint32_t index, uint32_t sure_for_all)
{
	struct trail *trail = join->trail;
	const struct clue *clue = trail_clue(trail, join->clues.first + index);

	if (index > sure_for_all)
		gap_fill(trail, &clue[-1].place, clue, MAP_NONE, true);
	if (index >= sure_for_all) {
		trail_mark(trail, clue, MAP_NONE, 0);
		return;
	}
	array_each (struct arrival, arrival, join->arrivals)
		if (index >= arrival->maybe)
			trail_mark(trail, clue, arrival->edge,
				   index < arrival->sure ? STATEMENT_DOUBTFUL : 0);
	if (trail_block(trail, join->block)->flags & BLOCK_OPEN_IN)
		trail_mark(trail, clue, MAP_NONE, STATEMENT_DOUBTFUL);
}

/* What follows only from a statement that may be a twin's, may be the twin's too. */
static void doubt_spread(struct trail *trail, const struct clue *merged)
{
	uint32_t scope = merged->place.scope, step = trail_step(trail, &merged->place);

	if (step == MAP_NONE)
		return;
	array_each (struct clue, clue, trail->clues) {
		struct place place = clue->place;

		if (clue->block != merged->block && body_project(trail->body, &place, scope) &&
		    trail_step(trail, &place) != MAP_NONE &&
		    digraph_dominates(&trail->outline_of[scope]->flow, step,
				      trail_step(trail, &place)) &&
		    digraph_dominates(&trail->flow, merged->block, clue->block))
			clue->flags |= STATEMENT_DOUBTFUL;
	}
}

static void join_mark(struct join *join)
{
	uint32_t sure_for_all = 0;

	array_each (struct arrival, arrival, join->arrivals) {
		sure_for_all = MAX(sure_for_all, arrival->sure);
		arrival_fill_gaps(join, arrival);
	}
	for (uint32_t i = 0; i < join->clues.count; i++)
		clue_mark(join, i, sure_for_all);
	if (sure_for_all == join->clues.count && sure_for_all > join->leading)
		doubt_spread(join->trail,
			     trail_clue(join->trail, join->clues.first + sure_for_all - 1));
}

static bool block_is_wanted(const struct trail *trail, uint32_t block)
{
	span_each (i, trail->clues_of[block])
		if (trail->wanted[trail_clue(trail, i)->place.scope])
			return true;
	return false;
}

static void block_attribute(struct trail *trail, uint32_t block)
{
	g_autoptr(GArray) arrivals = array_new(struct arrival);
	g_autoptr(GPtrArray) onward = onward_find(trail, block);
	struct join join = { trail, block, trail->clues_of[block], .onward = onward,
			     .arrivals = arrivals };

	while (join.leading < join.clues.count &&
	       trail_clue(trail, join.clues.first + join.leading)->address ==
		       trail_block(trail, block)->address)
		join.leading++;
	arrivals_find(&join);
	if (block > 0)
		arrivals_weigh(&join);
	join_mark(&join);
	array_each (struct arrival, arrival, arrivals)
		g_ptr_array_unref(arrival->origins);
}

void markers_attribute(struct trail *trail)
{
	for (uint32_t i = 0; i < trail->flow.count; i++) {
		uint32_t block = trail->flow.by_order[i + 1];

		if (block < trail->graph->blocks.count && block_is_wanted(trail, block))
			block_attribute(trail, block);
	}
}
