#include "preprocess/lines/speculation.h"

static bool block_has_node(const struct trail *trail, uint32_t block, uint32_t scope, uint32_t node)
{
	span_each (i, trail->clues_of[block])
		if (trail_node_in(trail, trail_clue(trail, i)->place, scope) == node)
			return true;
	return false;
}

/* Whether every way to the block passes a branch in a block that has some of the test. */
static bool test_decides(const struct trail *trail, uint32_t block, uint32_t scope, uint32_t test)
{
	g_autofree bool *visited = g_new0(bool, trail->flow.count);
	g_autoptr(GArray) pending = array_new(uint32_t);

	g_array_append_val(pending, block);
	visited[block] = true;
	for (uint32_t done = 0; done < pending->len; done++) {
		struct map_span previous =
			trail->flow.previous[g_array_index(pending, uint32_t, done)];

		span_each (i, previous) {
			uint32_t before = trail->flow.neighbours[i];

			if (before == trail->graph->blocks.count)
				return false;
			if (!visited[before] && (trail->flow.next[before].count < 2 ||
						 !block_has_node(trail, before, scope, test)))
				g_array_append_val(pending, before);
			visited[before] = true;
		}
	}
	return true;
}

/* Calls and branches are not run ahead of their turn. */
static bool block_ends_in_node(const struct trail *trail, uint32_t block, uint32_t scope,
			       uint32_t node)
{

	enum block_end end = trail_block(trail, block)->end;

	return end >= END_BRANCHES && end <= END_TAIL_CALLS &&
	       trail_node_in(trail, trail_exit(trail, block).place, scope) == node;
}

/*
 * A value that a loop leaves behind is often worked out after it, in the name of the loop's body.
 */
static bool block_follows_loop(const struct trail *trail, uint32_t block, uint32_t scope,
			       uint32_t test)
{
	for (uint32_t above = block; above < trail->graph->blocks.count;
	     above = trail->flow.dominator[above])
		if (block_has_node(trail, above, scope, test))
			return trail->loops[above].depth > trail->loops[block].depth;
	return false;
}

/*
 * Whether several ways lead into the block, and it has a statement that comes after the guard's
 * arms.
 */
static bool block_joins_arms(const struct trail *trail, uint32_t block, uint32_t scope,
			     uint32_t guard)
{
	const struct source_cfg *cfg = trail->cfg_of[scope];

	span_each (i, trail->clues_of[block]) {
		uint32_t node = trail_node_in(trail, trail_clue(trail, i)->place, scope);

		if (node != MAP_NONE && node != guard &&
		    source_cfg_node(cfg, node)->kind != NODE_BRACE &&
		    digraph_dominates(&cfg->backflow, node, guard) &&
		    trail->flow.previous[block].count > 1)
			return true;
	}
	return false;
}

static bool scope_has_node(const struct trail *trail, uint32_t scope, uint32_t node)
{
	for (uint32_t block = 0; block < trail->graph->blocks.count; block++)
		if (block_has_node(trail, block, scope, node))
			return true;
	return false;
}

/* A later line of a condition that short-circuits needs a branch between it and the first. */
static bool line_shares_block(const struct trail *trail, const struct clue *clue,
			      const struct place *place, uint32_t node)
{
	span_each (i, trail->clues_of[clue->block]) {
		struct place other = trail_clue(trail, i)->place;

		if (trail_clue(trail, i) < clue &&
		    body_project(trail->body, &other, place->scope) && other.line < place->line &&
		    trail_node(trail, &other) == node)
			return true;
	}
	return false;
}

static bool clue_may_be_early(const struct trail *trail, const struct clue *clue,
			      struct place place)
{
	uint32_t scope = place.scope, index = trail_node(trail, &place);

	if (index == MAP_NONE)
		return false;

	const struct source_cfg *cfg = trail->cfg_of[scope];
	const struct source_node *node = source_cfg_node(cfg, index);

	if (node->short_circuits && line_shares_block(trail, clue, &place, index))
		return true;
	if (node->guard == MAP_NONE || block_ends_in_node(trail, clue->block, scope, index))
		return false;

	const struct source_node *guard = source_cfg_node(cfg, node->guard);

	if (guard->loops && node->kind == NODE_SIMPLE && !node->calls &&
	    cfg->backflow.dominator[index] == node->guard &&
	    block_follows_loop(trail, clue->block, scope, node->guard))
		return true;
	if (block_joins_arms(trail, clue->block, scope, node->guard))
		return true;
	/* A loop that counts is often known to run once, and then rightly starts with its body. */
	return !guard->counts && !test_decides(trail, clue->block, scope, node->guard) &&
	       (block_has_node(trail, clue->block, scope, node->guard) ||
		(scope == clue->place.scope && !node->calls &&
		 scope_has_node(trail, scope, node->guard)));
}

void speculation_attribute(struct trail *trail)
{
	array_each (struct clue, clue, trail->clues) {
		bool early = false;

		for (struct place place = clue->place; place.scope != MAP_NONE && !early;
		     place = body_scope(trail->body, place.scope)->call)
			early = clue_may_be_early(trail, clue, place);
		trail_mark(trail, clue, MAP_NONE, early ? STATEMENT_DOUBTFUL : 0);
	}
}
