#include "preprocess/lines/count_selection.h"

#include "lib/util/worklist.h"

/*
 * A line may hold several statements, as a `for` does, and each may have copies. The copies of one
 * statement, the most often run, add up to the line's count. All other placements continue.
 */
struct counted_placement {
	struct placement *placement;
	uint32_t block;
	uint32_t part; /* which statement of the line */
};

static bool placement_counts(const struct placement *placement)
{
	return !(placement->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED));
}

static uint32_t part_of(const struct attribution_context *context, const struct place *place)
{
	uint32_t node = context_node(context, place);

	return node == MAP_NONE && context->by_markers ? place->column : node;
}

static int entry_compare_scope(const void *left, const void *right)
{
	const struct counted_placement *a = left, *b = right;

	return COMPARE(a->placement->place.scope, b->placement->place.scope);
}

static int entry_compare_part(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct counted_placement *a = left, *b = right;

	return entry_compare_scope(a, b)			     ?:
		       COMPARE(a->placement->place.line, b->placement->place.line) ?:
									   COMPARE(a->part, b->part);
}

static bool entry_precedes(const struct attribution_context *context,
			   const struct counted_placement *early,
			   const struct counted_placement *late)
{
	if (early->block == late->block)
		return early->placement->edge == MAP_NONE ||
		       early->placement->edge == late->placement->edge;
	return early->placement->edge == MAP_NONE &&
	       digraph_dominates(&context->flow, early->block, late->block);
}

/* Whether the source lets the place run more than once in a call of the routine. */
static bool place_may_repeat(const struct attribution_context *context, struct place place)
{
	for (; place.scope != MAP_NONE;
	     place = function_info_scope(context->debuginfo, place.scope)->call) {
		const struct source_cfg *cfg = context->cfg_of[place.scope];
		uint32_t node = context_node(context, &place);

		if (function_info_scope(context->debuginfo, place.scope)->wraps)
			continue;
		if (node == MAP_NONE || digraph_is_on_cycle(&cfg->flow, node))
			return true;
	}
	return false;
}

/*
 * Markers are in order, so a statement runs again only after another has run. Even then it may not:
 * GCC repeats a small function's markers after its last call, as in a system call's wrapper.
 */
static uint32_t marker_flags(const struct attribution_context *context,
			     const struct counted_placement *first,
			     const struct counted_placement *entry)
{
	bool interrupted = false;

	for (const struct counted_placement *early = entry; early-- > first;) {
		bool same = entry_compare_part(early, entry, NULL) == 0;

		if ((interrupted && !same) || !entry_precedes(context, early, entry))
			continue;
		if (same && !interrupted)
			return STATEMENT_CONTINUES | (early->placement->flags & STATEMENT_IMPLIED);
		if (same)
			return place_may_repeat(context, entry->placement->place)
				       ? 0
				       : STATEMENT_CONTINUES | STATEMENT_IMPLIED;
		interrupted = true;
	}
	return 0;
}

/* Whether a loop is one of the scope's own, rather than one inside a call that the entry makes. */
static bool loop_is_own(const struct attribution_context *context,
			const struct counted_placement *entry, uint32_t header)
{
	const struct source_cfg *cfg = context->cfg_of[entry->placement->place.scope];

	if (!cfg || entry->part == MAP_NONE || source_cfg_node(cfg, entry->part)->loops)
		return true;

	if (!source_cfg_node(cfg, entry->part)->in_loop)
		return false;
	array_each (struct block_row, row, context->rows)
		if (context->loops[row->block].header == header &&
		    context_node_in(context, row->place, entry->placement->place.scope) !=
			    entry->part)
			return true;
	return false;
}

/* Whether control can get from one entry to the other without starting a round of a loop. */
static bool entry_reaches(const struct attribution_context *context,
			  const struct counted_placement *early,
			  const struct counted_placement *late)
{
	const struct digraph *flow = &context->flow;
	g_auto(Worklist) work = worklist_new(flow->count);

	worklist_add(&work, late->block);
	for (uint32_t block; worklist_next(&work, &block);) {
		if (block == early->block)
			return true;
		if (block == context->loops[late->block].header &&
		    loop_is_own(context, late, block))
			continue;
		span_each (i, flow->previous[block])
			if (flow->order[flow->neighbours[i]] < flow->order[block] &&
			    flow->order[flow->neighbours[i]] >= flow->order[early->block])
				worklist_add(&work, flow->neighbours[i]);
	}
	return false;
}

static bool entry_ends_in_own_call(const struct attribution_context *context,
				   const struct counted_placement *entry)
{
	struct place call = context_exit(context, entry->block).place;

	return *context_block(context, entry->block)->callee && entry->part != MAP_NONE &&
	       place_same_line(&call, &entry->placement->place) &&
	       context_node(context, &call) == entry->part;
}

/*
 * Whether the entry's block makes the first call of its statement once more, as in an unrolled
 * loop.
 */
static bool call_is_repeated(const struct attribution_context *context,
			     const struct counted_placement *first,
			     const struct counted_placement *entry)
{
	const struct counted_placement *opening = NULL;

	if (!entry_ends_in_own_call(context, entry))
		return false;
	for (const struct counted_placement *early = entry;
	     early-- > first && entry_compare_part(early, entry, NULL) == 0;) {
		if (early->block == entry->block)
			return false;
		if (entry_ends_in_own_call(context, early) && entry_reaches(context, early, entry))
			opening = early;
	}
	return opening &&
	       !source_cfg_node(context->cfg_of[entry->placement->place.scope], entry->part)
			->hides_flow &&
	       context_exit(context, opening->block).place.column ==
		       context_exit(context, entry->block).place.column &&
	       g_str_equal(context_block(context, opening->block)->callee,
			   context_block(context, entry->block)->callee) &&
	       place_may_repeat(context, entry->placement->place);
}

/*
 * Instructions are not in order, so a statement runs again only in another round of a loop. What
 * was hoisted out of that loop is no run of it, unless it is the loop's first test.
 */
static bool instruction_continues(const struct attribution_context *context,
				  const struct counted_placement *first,
				  const struct counted_placement *end,
				  const struct counted_placement *entry)
{
	if (call_is_repeated(context, first, entry))
		return false;
	for (const struct counted_placement *early = entry;
	     early-- > first && entry_compare_part(early, entry, NULL) == 0;)
		if (entry_reaches(context, early, entry))
			return true;
	if (context_block(context, entry->block)->end == END_BRANCHES &&
	    context_node_in(context, context_exit(context, entry->block).place,
			    entry->placement->place.scope) == entry->part)
		return false;
	for (const struct counted_placement *late = entry + 1;
	     late < end && entry_compare_part(entry, late, NULL) == 0; late++)
		if (context->loops[late->block].depth > context->loops[entry->block].depth &&
		    entry_precedes(context, entry, late) && !entry_reaches(context, entry, late))
			return true;
	return false;
}

static void scope_flag_entries(const struct attribution_context *context,
			       struct counted_placement *first, struct counted_placement *end)
{
	uint32_t scope = first->placement->place.scope;
	const struct place *declared = &function_info_scope(context->debuginfo, scope)->declared;
	bool marked = false;

	if (function_info_scope_is_split_tail(context->debuginfo, scope)) {
		/* The function's head has run its heading already. */
		for (struct counted_placement *entry = first; entry < end; entry++)
			if (context_node(context, &entry->placement->place) == 0 || entry == first)
				entry->placement->flags |= STATEMENT_CONTINUES;
		return;
	}
	for (struct counted_placement *entry = first; entry < end && scope && context->by_markers;
	     entry++)
		if (entry->placement->place.line == declared->line &&
		    entry->placement->place.column == declared->column &&
		    !(entry->placement->flags & STATEMENT_CONTINUES)) {
			entry->placement->flags |= STATEMENT_ENTERS;
			marked = true;
		}
	if (!marked)
		first->placement->flags |= STATEMENT_ENTERS;
}

/*
 * Of the parts of one line, leaves the one in the deepest loop, or else with most copies, to count.
 */
static void line_choose_part(const struct attribution_context *context,
			     struct counted_placement *first, struct counted_placement *end)
{
	uint64_t best_score = 0;
	uint32_t best_part = 0;

	for (struct counted_placement *entry = first; entry < end;) {
		uint32_t part = entry->part, depth = 0, copies = 0;

		for (; entry < end && entry->part == part; entry++) {
			depth = MAX(depth, context->loops[entry->block].depth);
			copies += !(entry->placement->flags & STATEMENT_CONTINUES);
		}
		if (copies && ((uint64_t)depth << 32 | copies) > best_score) {
			best_score = (uint64_t)depth << 32 | copies;
			best_part = part;
		}
	}
	for (struct counted_placement *entry = first; entry < end; entry++)
		if (entry->part != best_part)
			entry->placement->flags |= STATEMENT_CONTINUES;
}

static void scope_flag(const struct attribution_context *context, struct counted_placement *first,
		       struct counted_placement *end)
{
	if (context->by_markers)
		for (struct counted_placement *entry = first; entry < end; entry++)
			entry->placement->flags |= marker_flags(context, first, entry);
	scope_flag_entries(context, first, end);
	g_qsort_with_data(first, (int)(end - first), sizeof(*first), entry_compare_part, NULL);
	if (!context->by_markers)
		for (struct counted_placement *entry = first; entry < end; entry++)
			entry->placement->flags |= instruction_continues(context, first, end, entry)
							   ? STATEMENT_CONTINUES
							   : 0;
	for (struct counted_placement *line = first, *next = first; line < end; line = next) {
		while (next < end && next->placement->place.line == line->placement->place.line)
			next++;
		line_choose_part(context, line, next);
	}
	/* A wrapper shares its one line with the function inside, which does the counting. */
	if (function_info_scope(context->debuginfo, first->placement->place.scope)->wraps)
		for (struct counted_placement *entry = first; entry < end; entry++)
			entry->placement->flags |= STATEMENT_CONTINUES;
}

void counts_select(struct attribution_context *context)
{
	g_autoptr(GArray) entries = array_new(struct counted_placement);

	array_each (struct placement, placement, context->placements)
		if (placement_counts(placement))
			array_add(struct counted_placement, entries, placement,
				  placement->block - context->graph->blocks.first,
				  part_of(context, &placement->place));
	g_array_sort(entries, entry_compare_scope);
	for (uint32_t first = 0, next = 0; first < entries->len; first = next) {
		struct counted_placement *all =
			&g_array_index(entries, struct counted_placement, 0);

		while (next < entries->len && entry_compare_scope(all + first, all + next) == 0)
			next++;
		scope_flag(context, all + first, all + next);
	}
}
