#include "preprocess/lines/clues.h"

/* Without markers a call that was inlined has no row, so the way into its scope stands for it. */
static void calls_add(struct trail *trail, struct clue clue, const struct place *previous)
{
	struct place inside = previous ? *previous : (struct place){ .scope = MAP_NONE };

	if (clue.place.scope == 0 || body_project(trail->body, &inside, clue.place.scope))
		return;
	clue.place = body_scope(trail->body, clue.place.scope)->call;
	calls_add(trail, clue, previous);
	if (clue.place.file)
		g_array_append_val(trail->clues, clue);
}

/* A split-off tail that is inlined back has a marker of the heading, where the head left off. */
static bool row_reopens_scope(const struct body *body, const struct row *row)
{
	const struct scope *scope = body_scope(body, row->place.scope);

	return scope->rejoined && row->address != scope->entry &&
	       row->place.line == scope->declared.line &&
	       row->place.column == scope->declared.column;
}

/* Markers after the last instruction of another function can have the address of one of ours. */
static bool row_is_neighbours(const struct trail *trail, const struct row *row)
{
	const struct source_cfg *cfg = trail->cfg_of[row->place.scope];

	return cfg && !body_row_describes(trail->body, row) &&
	       row->place.file == body_scope(trail->body, row->place.scope)->declared.file &&
	       (row->place.line > cfg->last_line || row->stray);
}

static bool row_is_clue(const struct trail *trail, const struct row *row)
{
	const struct body *body = trail->body;

	if (trail->by_markers)
		return row->begins && !body_scope(body, row->place.scope)->unmarked &&
		       !row_reopens_scope(body, row) && !row_is_neighbours(trail, row);
	return !body->has_markers || body_row_describes(body, row);
}

static bool block_is_fallen_into(const struct trail *trail, uint32_t block)
{
	const struct flowgraph *graph = trail->graph;

	return graph->code[block].arrivals.count == 1 &&
	       map_edge(graph->map, graph->arrivals[graph->code[block].arrivals.first])->kind ==
		       EDGE_FALL;
}

static void clues_add(struct trail *trail, uint32_t block)
{
	const struct body *body = trail->body;
	uint64_t start = trail_block(trail, block)->address,
		 end = start + trail_block(trail, block)->size;
	uint32_t index = address_search(body->rows, start);
	const struct place *previous = NULL;

	/*
	 * An instruction that is from the same place as the one before it has no row of its own.
	 * Nor has a prologue that was moved into a branch, so the row proves little after a jump.
	 */
	if (!trail->by_markers && index > 0 &&
	    (index == body->rows->len || body_row(body, index)->address > start) &&
	    !listing_at(trail->graph->listing, trail->graph->code[block].instructions.first)
		     ->padding)
		index--;
	for (; index < body->rows->len && body_row(body, index)->address < end; index++) {
		const struct row *row = body_row(body, index);
		struct clue clue = { row->place, MAX(row->address, start), block,
				     row->address < start && !block_is_fallen_into(trail, block)
					     ? STATEMENT_DOUBTFUL
					     : 0 };

		if (!row->place.file || !row_is_clue(trail, row) ||
		    flowgraph_block_at(trail->graph, clue.address) == MAP_NONE)
			continue;
		if (!trail->by_markers)
			calls_add(trail, clue, previous);
		g_array_append_val(trail->clues, clue);
		previous = &row->place;
	}
}

static bool block_is_dead_end(const struct trail *trail, uint32_t block)
{
	enum block_end end = trail_block(trail, block)->end;

	return !trail->flow.next[block].count && (end == END_TRAPS || end == END_CALLS);
}

/*
 * The markers after the trap of BUG(), or after a macro's call that never returns, cannot be
 * reached. GCC keeps them all the same, and they end up on some other path.
 */
static bool clue_is_ghost(const struct trail *trail, const struct clue *clue, GArray *dead_ends)
{
	struct map_span next = trail->flow.next[clue->block];
	uint32_t node = trail_node(trail, &clue->place);
	bool ends =
		node != MAP_NONE && source_cfg_node(trail->cfg_of[clue->place.scope], node)->traps;

	array_each (struct place, end, dead_ends)
		ends |= place_same_line(end, &clue->place);
	return ends && !trail_clue_has_code(trail, clue) &&
	       !block_is_dead_end(trail, clue->block) &&
	       !(next.count == 1 && block_is_dead_end(trail, trail->flow.neighbours[next.first]));
}

static void ghosts_drop(struct trail *trail)
{
	g_autoptr(GArray) dead_ends = array_new(struct place);
	uint32_t kept = 0;

	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		struct clue last = trail_exit(trail, block);

		if (block_is_dead_end(trail, block))
			g_array_append_val(dead_ends, last.place);
	}
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		uint32_t first = kept;

		span_each (i, trail->clues_of[block])
			if (!clue_is_ghost(trail, trail_clue(trail, i), dead_ends))
				*trail_clue(trail, kept++) = *trail_clue(trail, i);
		trail->clues_of[block] = (struct map_span){ first, kept - first };
	}
	g_array_set_size(trail->clues, kept);
}

/* Whether the source goes straight on from every marker before the branch to the branch's test. */
static bool test_is_due(const struct trail *trail, const struct clue *branch, uint32_t test)
{
	const struct source_cfg *cfg = trail->cfg_of[branch->place.scope];
	g_autoptr(GPtrArray) origins = trail_clues_until(trail, branch->block);

	for (guint i = 0; i < origins->len; i++) {
		uint32_t node = origins->pdata[i]
					? trail_node_in(trail, *(struct place *)origins->pdata[i],
							branch->place.scope)
					: MAP_NONE;

		if (node == MAP_NONE || node == test)
			return false;
		do
			node = cfg->backflow.dominator[node];
		while (node != MAP_NONE && (source_cfg_node(cfg, node)->kind == NODE_JOIN ||
					    source_cfg_node(cfg, node)->kind == NODE_KEYWORD));
		if (node != test)
			return false;
	}

	g_autoptr(GPtrArray) onward = trail_clues_after(trail, branch->block);

	/* Unless it is a loop's, the marker may merely have sunk below the branch. */
	for (guint i = 0; i < onward->len && !source_cfg_node(cfg, test)->loops; i++)
		if (onward->pdata[i] && place_same_line(onward->pdata[i], &branch->place))
			return false;
	return origins->len > 0;
}

/*
 * GCC often loses the marker of a test that it copies, as a loop's. The branch then stands for it.
 */
static void tests_restore(struct trail *trail)
{
	GArray *clues = array_new(struct clue);
	struct map_span *clues_of = g_new(struct map_span, trail->graph->blocks.count);

	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		struct clue branch = trail_exit(trail, block);
		uint32_t first = clues->len, test = trail_node(trail, &branch.place);

		span_each (i, trail->clues_of[block])
			g_array_append_vals(clues, trail_clue(trail, i), 1);
		if (trail_block(trail, block)->end == END_BRANCHES && test != MAP_NONE) {
			const struct source_node *node =
				source_cfg_node(trail->cfg_of[branch.place.scope], test);

			branch.place.line = node->line;
			branch.place.column = node->column;
			if (node->kind == NODE_TEST && !node->hides_flow &&
			    test_is_due(trail, &branch, test))
				g_array_append_val(clues, branch);
		}
		clues_of[block] = (struct map_span){ first, clues->len - first };
	}
	g_array_unref(trail->clues);
	g_free(trail->clues_of);
	trail->clues = clues;
	trail->clues_of = clues_of;
}

void clues_gather(struct trail *trail)
{
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++) {
		uint32_t first = trail->clues->len;

		clues_add(trail, block);
		trail->clues_of[block] = (struct map_span){ first, trail->clues->len - first };
	}
	if (!trail->by_markers)
		return;
	ghosts_drop(trail);
	tests_restore(trail);
}
