#include "preprocess/lines/tally.h"

/*
 * A line may hold several statements, as a `for` does, and each may have copies. The copies of one
 * statement, the most often run, add up to the line's count. All other marks continue.
 */
struct entry {
	struct mark *mark;
	uint32_t block;
	uint32_t part; /* which statement of the line */
};

static bool mark_counts(const struct mark *mark)
{
	return !(mark->flags & (STATEMENT_DOUBTFUL | STATEMENT_IMPLIED));
}

static uint32_t part_of(const struct trail *trail, const struct place *place)
{
	uint32_t node = trail_node(trail, place);

	return node == MAP_NONE && trail->by_markers ? place->column : node;
}

static int entry_compare_scope(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->mark->place.scope, b->mark->place.scope);
}

static int entry_compare_part(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
	const struct entry *a = left, *b = right;

	return entry_compare_scope(a, b)			     ?:
		       COMPARE(a->mark->place.line, b->mark->place.line) ?:
									   COMPARE(a->part, b->part);
}

static bool entry_precedes(const struct trail *trail, const struct entry *early,
			   const struct entry *late)
{
	if (early->block == late->block)
		return early->mark->edge == MAP_NONE || early->mark->edge == late->mark->edge;
	return early->mark->edge == MAP_NONE &&
	       digraph_dominates(&trail->flow, early->block, late->block);
}

/* Whether the source lets the place run more than once in a call of the routine. */
static bool place_may_repeat(const struct trail *trail, struct place place)
{
	for (; place.scope != MAP_NONE; place = body_scope(trail->body, place.scope)->call) {
		const struct source_cfg *cfg = trail->cfg_of[place.scope];
		uint32_t node = trail_node(trail, &place);

		if (body_scope(trail->body, place.scope)->wraps)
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
static uint32_t marker_flags(const struct trail *trail, const struct entry *first,
			     const struct entry *entry)
{
	bool interrupted = false;

	for (const struct entry *early = entry; early-- > first;) {
		bool same = entry_compare_part(early, entry, NULL) == 0;

		if ((interrupted && !same) || !entry_precedes(trail, early, entry))
			continue;
		if (same && !interrupted)
			return STATEMENT_CONTINUES | (early->mark->flags & STATEMENT_IMPLIED);
		if (same)
			return place_may_repeat(trail, entry->mark->place)
				       ? 0
				       : STATEMENT_CONTINUES | STATEMENT_IMPLIED;
		interrupted = true;
	}
	return 0;
}

/* Whether a loop is one of the scope's own, rather than one inside a call that the entry makes. */
static bool loop_is_own(const struct trail *trail, const struct entry *entry, uint32_t header)
{
	const struct source_cfg *cfg = trail->cfg_of[entry->mark->place.scope];

	if (!cfg || entry->part == MAP_NONE || source_cfg_node(cfg, entry->part)->loops)
		return true;

	if (!source_cfg_node(cfg, entry->part)->in_loop)
		return false;
	array_each (struct clue, clue, trail->clues)
		if (trail->loops[clue->block].header == header &&
		    trail_node_in(trail, clue->place, entry->mark->place.scope) != entry->part)
			return true;
	return false;
}

/* Whether control can get from one entry to the other without starting a round of a loop. */
static bool entry_reaches(const struct trail *trail, const struct entry *early,
			  const struct entry *late)
{
	const struct digraph *flow = &trail->flow;
	g_autoptr(GArray) pending = array_new(uint32_t);
	g_autofree bool *visited = g_new0(bool, flow->count);

	g_array_append_val(pending, late->block);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t block = g_array_index(pending, uint32_t, done);

		if (block == early->block)
			return true;
		if (visited[block] ||
		    (block == trail->loops[late->block].header && loop_is_own(trail, late, block)))
			continue;
		visited[block] = true;
		span_each (i, flow->previous[block])
			if (flow->order[flow->neighbours[i]] < flow->order[block] &&
			    flow->order[flow->neighbours[i]] >= flow->order[early->block])
				g_array_append_val(pending, flow->neighbours[i]);
	}
	return false;
}

static bool entry_ends_in_own_call(const struct trail *trail, const struct entry *entry)
{
	struct place call = trail_exit(trail, entry->block).place;

	return *trail_block(trail, entry->block)->callee && entry->part != MAP_NONE &&
	       place_same_line(&call, &entry->mark->place) &&
	       trail_node(trail, &call) == entry->part;
}

/*
 * Whether the entry's block makes the first call of its statement once more, as in an unrolled
 * loop.
 */
static bool call_is_repeated(const struct trail *trail, const struct entry *first,
			     const struct entry *entry)
{
	const struct entry *opening = NULL;

	if (!entry_ends_in_own_call(trail, entry))
		return false;
	for (const struct entry *early = entry;
	     early-- > first && entry_compare_part(early, entry, NULL) == 0;) {
		if (early->block == entry->block)
			return false;
		if (entry_ends_in_own_call(trail, early) && entry_reaches(trail, early, entry))
			opening = early;
	}
	return opening &&
	       !source_cfg_node(trail->cfg_of[entry->mark->place.scope], entry->part)->hides_flow &&
	       trail_exit(trail, opening->block).place.column ==
		       trail_exit(trail, entry->block).place.column &&
	       g_str_equal(trail_block(trail, opening->block)->callee,
			   trail_block(trail, entry->block)->callee) &&
	       place_may_repeat(trail, entry->mark->place);
}

/*
 * Instructions are not in order, so a statement runs again only in another round of a loop. What
 * was hoisted out of that loop is no run of it, unless it is the loop's first test.
 */
static bool instruction_continues(const struct trail *trail, const struct entry *first,
				  const struct entry *end, const struct entry *entry)
{
	if (call_is_repeated(trail, first, entry))
		return false;
	for (const struct entry *early = entry;
	     early-- > first && entry_compare_part(early, entry, NULL) == 0;)
		if (entry_reaches(trail, early, entry))
			return true;
	if (trail_block(trail, entry->block)->end == END_BRANCHES &&
	    trail_node_in(trail, trail_exit(trail, entry->block).place, entry->mark->place.scope) ==
		    entry->part)
		return false;
	for (const struct entry *late = entry + 1;
	     late < end && entry_compare_part(entry, late, NULL) == 0; late++)
		if (trail->loops[late->block].depth > trail->loops[entry->block].depth &&
		    entry_precedes(trail, entry, late) && !entry_reaches(trail, entry, late))
			return true;
	return false;
}

static void scope_flag_entries(const struct trail *trail, struct entry *first, struct entry *end)
{
	uint32_t scope = first->mark->place.scope;
	const struct place *declared = &body_scope(trail->body, scope)->declared;
	bool marked = false;

	if (body_scope_is_split_tail(trail->body, scope)) {
		/* The function's head has run its heading already. */
		for (struct entry *entry = first; entry < end; entry++)
			if (trail_node(trail, &entry->mark->place) == 0 || entry == first)
				entry->mark->flags |= STATEMENT_CONTINUES;
		return;
	}
	for (struct entry *entry = first; entry < end && scope && trail->by_markers; entry++)
		if (entry->mark->place.line == declared->line &&
		    entry->mark->place.column == declared->column &&
		    !(entry->mark->flags & STATEMENT_CONTINUES)) {
			entry->mark->flags |= STATEMENT_ENTERS;
			marked = true;
		}
	if (!marked)
		first->mark->flags |= STATEMENT_ENTERS;
}

/*
 * Of the parts of one line, leaves the one in the deepest loop, or else with most copies, to count.
 */
static void line_choose_part(const struct trail *trail, struct entry *first, struct entry *end)
{
	uint64_t best_score = 0;
	uint32_t best_part = 0;

	for (struct entry *entry = first; entry < end;) {
		uint32_t part = entry->part, depth = 0, copies = 0;

		for (; entry < end && entry->part == part; entry++) {
			depth = MAX(depth, trail->loops[entry->block].depth);
			copies += !(entry->mark->flags & STATEMENT_CONTINUES);
		}
		if (copies && ((uint64_t)depth << 32 | copies) > best_score) {
			best_score = (uint64_t)depth << 32 | copies;
			best_part = part;
		}
	}
	for (struct entry *entry = first; entry < end; entry++)
		if (entry->part != best_part)
			entry->mark->flags |= STATEMENT_CONTINUES;
}

static void scope_flag(const struct trail *trail, struct entry *first, struct entry *end)
{
	if (trail->by_markers)
		for (struct entry *entry = first; entry < end; entry++)
			entry->mark->flags |= marker_flags(trail, first, entry);
	scope_flag_entries(trail, first, end);
	g_qsort_with_data(first, (int)(end - first), sizeof(*first), entry_compare_part, NULL);
	if (!trail->by_markers)
		for (struct entry *entry = first; entry < end; entry++)
			entry->mark->flags |= instruction_continues(trail, first, end, entry)
						      ? STATEMENT_CONTINUES
						      : 0;
	for (struct entry *line = first, *next = first; line < end; line = next) {
		while (next < end && next->mark->place.line == line->mark->place.line)
			next++;
		line_choose_part(trail, line, next);
	}
	/* A wrapper shares its one line with the function inside, which does the counting. */
	if (body_scope(trail->body, first->mark->place.scope)->wraps)
		for (struct entry *entry = first; entry < end; entry++)
			entry->mark->flags |= STATEMENT_CONTINUES;
}

void tally_flag(struct trail *trail)
{
	g_autoptr(GArray) entries = array_new(struct entry);

	array_each (struct mark, mark, trail->marks)
		if (mark_counts(mark))
			array_add(struct entry, entries, mark,
				  mark->block - trail->graph->blocks.first,
				  part_of(trail, &mark->place));
	g_array_sort(entries, entry_compare_scope);
	for (uint32_t first = 0, next = 0; first < entries->len; first = next) {
		struct entry *all = &g_array_index(entries, struct entry, 0);

		while (next < entries->len && entry_compare_scope(all + first, all + next) == 0)
			next++;
		scope_flag(trail, all + first, all + next);
	}
}
