#include "preprocess/lines/alignment.h"

#include "preprocess/lines/source_distance.h"

/* How many markers a path may turn out to pass over by running their twins. */
#define MAX_MERGED 16

/* The markers in some stretch that are nearest to an origin. */
struct nearest_markers {
	uint32_t distance, earliest, latest;
};

struct marker_run run_make(const struct attribution_context *context, uint32_t first, uint32_t end,
			   GPtrArray *onward)
{
	struct marker_run run = { context, first, end, first, onward };
	uint64_t address = context_row(context, first)->address;

	while (run.with_code < end && context_row(context, run.with_code)->address == address)
		run.with_code++;
	return run;
}

static const struct place *run_place(const struct marker_run *run, uint32_t index)
{
	return &context_row(run->context, index)->place;
}

static uint32_t run_distance(const struct marker_run *run, const struct place *origin,
			     uint32_t index)
{
	uint32_t least = DISTANCE_FAR;

	if (index < run->end)
		return source_distance(run->context, origin, run_place(run, index), NULL, NULL);
	for (guint i = 0; i < run->onward->len; i++)
		least = MIN(least, source_distance(run->context, origin, run->onward->pdata[i],
						   NULL, NULL));
	return least;
}

bool run_is_near(const struct marker_run *run, const struct place *origin)
{
	return run_distance(run, origin, run->first) < DISTANCE_FAR;
}

static struct nearest_markers run_nearest(const struct marker_run *run, const struct place *origin,
					  uint32_t first, uint32_t last)
{
	struct nearest_markers nearest = { UINT32_MAX, first, first };

	for (uint32_t i = first; i <= last; i++) {
		uint32_t distance = run_distance(run, origin, i);

		if (distance < nearest.distance)
			nearest = (struct nearest_markers){ distance, i, i };
		else if (distance == nearest.distance)
			nearest.latest = i;
	}
	return nearest;
}

/*
 * GCC keeps markers from unreachable code, such as the end of BUG() or a `break` after exit(), and
 * they drift onto a path that skipped it. Such a ghost is a whole statement that needs
 * instructions, and has none here.
 */
static bool marker_may_be_ghost(const struct marker_run *run, uint32_t index)
{
	const struct place *place = run_place(run, index);
	uint32_t node = context_node(run->context, place);

	if (node == MAP_NONE)
		return false;

	const struct source_node *text = source_cfg_node(run->context->cfg_of[place->scope], node);

	return text->kind == NODE_SIMPLE && (text->calls || text->hides_flow || text->stores) &&
	       !context_row_has_code(run->context, context_row(run->context, index)) &&
	       (index + 1 == run->end || run_place(run, index + 1)->scope == place->scope ||
		context_node_in(run->context, *run_place(run, index + 1), place->scope) != node);
}

static bool run_has_ghost(const struct marker_run *run, const struct place *origin,
			  struct nearest_markers nearest)
{
	const struct place *first = run_place(run, nearest.earliest);

	/* The markers of one macro share a node, and so seem to be skippable. */
	if (origin && context_node_in(run->context, *origin, first->scope) ==
			      context_node(run->context, first))
		return false;
	for (uint32_t i = nearest.earliest; i < nearest.latest; i++)
		if (marker_may_be_ghost(run, i))
			return true;
	return false;
}

/* A ghost's statement is found, with its code, on another way out of the same branch. */
static bool marker_is_among(const struct place *marker, GPtrArray *places)
{
	for (guint i = 0; places && i < places->len; i++)
		if (places->pdata[i] && places->pdata[i] != marker &&
		    place_same_line(places->pdata[i], marker))
			return true;
	return false;
}

/* Finds another statement with the marker's text that the origin leads to, within `distance`. */
static bool twin_find(const struct marker_run *run, const struct place *origin, uint32_t index,
		      uint32_t distance, struct place *found)
{
	struct place place = *run_place(run, index);
	uint32_t node = context_node(run->context, &place), least = MIN(distance + 1, DISTANCE_FAR);
	bool any = false;

	if (node == MAP_NONE)
		return false;

	const struct source_cfg *cfg = run->context->cfg_of[place.scope];

	for (uint32_t next_identical = source_cfg_node(cfg, node)->next_identical;
	     next_identical != node;
	     next_identical = source_cfg_node(cfg, next_identical)->next_identical) {
		place.line = source_cfg_node(cfg, next_identical)->line;
		place.column = source_cfg_node(cfg, next_identical)->column;

		/* An identical statement with a marker of its own was probably not merged. */
		uint32_t other = source_distance(run->context, origin, &place, NULL, NULL) +
				 source_cfg_node(cfg, next_identical)->reported;

		if (other < least) {
			least = other;
			*found = place;
			any = true;
		}
	}
	return any;
}

bool run_follow_twins(const struct marker_run *run, const struct place *origin, struct place *last)
{
	bool followed = false;

	for (uint32_t i = run->first; i < run->end; i++) {
		struct place from = followed ? *last
				    : origin ? *origin
					     : (struct place){ .scope = MAP_NONE };

		followed |= twin_find(
			run, &from, i,
			source_distance(run->context, &from, run_place(run, i), NULL, NULL), last);
	}
	return followed;
}

/* The first marker after `index` that does not follow from it alone, as a merged tail does. */
static uint32_t tail_end(const struct marker_run *run, uint32_t index)
{
	const struct place *head = run_place(run, index);
	uint32_t node = context_node(run->context, head);

	while (++index < run->end) {
		uint32_t own = context_node_in(run->context, *run_place(run, index), head->scope);

		if (own == MAP_NONE ||
		    !digraph_dominates(&run->context->cfg_of[head->scope]->flow, node, own))
			break;
	}
	return index;
}

/* Chooses among the markers that have no instruction between them and the path. */
static struct nearest_markers origin_enter(const struct marker_run *run, const struct place *origin,
					   struct approach approach)
{
	struct nearest_markers nearest = { run_distance(run, origin, run->first), run->first,
					   run->first };
	bool may_skip = approach.jumps && approach.label_may_hide;

	if (nearest.distance == 0 && !may_skip && run->first < run->with_code &&
	    !marker_may_be_ghost(run, run->first))
		return nearest;
	nearest = run_nearest(run, origin, run->first, run->with_code);
	if (nearest.distance == DISTANCE_FAR)
		return (struct nearest_markers){ DISTANCE_FAR, run->first,
						 may_skip ? run->with_code : run->first };
	if (!may_skip && nearest.earliest < run->end && !run_has_ghost(run, origin, nearest))
		nearest.latest = nearest.earliest;
	for (uint32_t i = nearest.earliest; i < nearest.latest; i++)
		if (context_row_has_code(run->context, context_row(run->context, i)))
			nearest.latest = i;
	/* The markers of one statement stand or fall together. */
	while (nearest.latest > nearest.earliest && nearest.latest < run->end &&
	       place_same_line(run_place(run, nearest.latest - 1),
			       run_place(run, nearest.latest)) &&
	       run_place(run, nearest.latest - 1)->column == run_place(run, nearest.latest)->column)
		nearest.latest--;
	if (nearest.earliest < nearest.latest && marker_may_be_ghost(run, nearest.earliest) &&
	    marker_is_among(run_place(run, nearest.earliest), approach.other_ways))
		return (struct nearest_markers){ nearest.distance, nearest.latest, nearest.latest };
	/* Without a label to jump to, passing over a marker takes more proof than a shorter way. */
	if (!approach.jumps && run_is_near(run, origin))
		nearest.earliest = run->first;
	return nearest;
}

static struct marker_alignment origin_align(const struct marker_run *run,
					    const struct place *origin, struct approach approach)
{
	struct nearest_markers entry = origin_enter(run, origin, approach);
	struct marker_alignment fit = { entry.earliest, entry.latest, false };

	for (uint32_t i = run->first; i < entry.earliest; i++)
		fit.merged |= context_row_has_code(run->context, context_row(run->context, i));
	if (fit.sure < run->end &&
	    twin_find(run, origin, fit.sure, entry.distance, &(struct place){ 0 }))
		return (struct marker_alignment){ entry.distance == DISTANCE_FAR
							  ? tail_end(run, fit.sure)
							  : fit.maybe,
						  tail_end(run, fit.sure), true };
	/* With no way in that the source explains, there is only the compiler's word. */
	if (entry.distance == 0 || !approach.explained || approach.may_be_false)
		return fit;

	struct nearest_markers later = run_nearest(run, origin, run->with_code + 1,
						   MIN(run->end, run->with_code + MAX_MERGED));

	if (later.distance <= entry.distance && later.distance < DISTANCE_FAR)
		return (struct marker_alignment){ entry.distance == DISTANCE_FAR ? later.earliest
										 : fit.maybe,
						  later.earliest, true };
	return entry.distance == DISTANCE_FAR
		       ? (struct marker_alignment){ run->first, run->end, true }
		       : fit;
}

struct marker_alignment run_align(const struct marker_run *run, GPtrArray *origins,
				  struct approach approach)
{
	struct marker_alignment all = { run->end, run->first, false };

	const struct block_row *first = context_row(run->context, run->first);

	approach.jumps &= first->address == context_block(run->context, first->block)->address;
	if (!origins->len)
		return (struct marker_alignment){ run->first,
						  approach.jumps && approach.label_may_hide
							  ? run->with_code
							  : run->first,
						  false };
	for (guint i = 0; i < origins->len; i++) {
		struct marker_alignment fit = origin_align(run, origins->pdata[i], approach);

		all = (struct marker_alignment){ MIN(all.maybe, fit.maybe), MAX(all.sure, fit.sure),
						 all.merged || fit.merged };
	}
	return all;
}
