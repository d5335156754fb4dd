#include "preprocess/lines/witnesses.h"

struct hearing {
	struct trail *trail;
	/* For a callee's name, whether each block can be got past without having called it. */
	GHashTable *ways_by_callee;
	/* By scope and node: those ways, if the node always makes that call. Both may be NULL. */
	const bool ***ways_by_node;
};

/* A jump table's targets are overstated when in doubt, and so are the blocks that are open. */
static bool way_is_certain(const struct trail *trail, uint32_t from, uint32_t to)
{
	if (from == trail->graph->blocks.count)
		return to == 0;
	return trail_block(trail, from)->end != END_SWITCHES || trail->flow.previous[to].count == 1;
}

static const bool *ways_without(struct hearing *hearing, const char *callee)
{
	const struct trail *trail = hearing->trail;
	bool *open = g_hash_table_lookup(hearing->ways_by_callee, callee);

	if (open)
		return open;
	open = g_new0(bool, trail->flow.count);
	g_hash_table_insert(hearing->ways_by_callee, (char *)callee, open);

	g_autoptr(GArray) pending = array_new(uint32_t);

	g_array_append_vals(pending, &trail->graph->blocks.count, 1);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t from = g_array_index(pending, uint32_t, done);

		span_each (i, trail->flow.next[from]) {
			uint32_t block = trail->flow.neighbours[i];

			if (open[block] || !way_is_certain(trail, from, block) ||
			    g_str_equal(trail_block(trail, block)->callee, callee))
				continue;
			open[block] = true;
			g_array_append_val(pending, block);
		}
	}
	return open;
}

/* Where the node of a place keeps its ways, or NULL if its scope has no witness. */
static const bool **ways_at(const struct hearing *hearing, const struct place *place)
{
	uint32_t node =
		hearing->ways_by_node[place->scope] ? trail_node(hearing->trail, place) : MAP_NONE;

	return node == MAP_NONE ? NULL : &hearing->ways_by_node[place->scope][node];
}

static bool mark_is_on(const struct trail *trail, const struct mark *mark, const bool *ways)
{
	uint32_t first = trail->graph->blocks.first;

	return ways[mark->block - first] &&
	       (mark->edge == MAP_NONE ||
		ways[map_edge(trail->graph->map, mark->edge)->from - first]);
}

/* A witness is a statement whose marker is followed by its call, with no branch between. */
static void witness_add(struct hearing *hearing, const struct mark *mark)
{
	const struct trail *trail = hearing->trail;
	const struct source_cfg *cfg = trail->cfg_of[mark->place.scope];
	uint32_t block = mark->block - trail->graph->blocks.first;
	const char *callee = trail_block(trail, block)->callee;
	uint32_t node = *callee ? trail_node(trail, &mark->place) : MAP_NONE;
	const bool ***ways = &hearing->ways_by_node[mark->place.scope];

	if (node == MAP_NONE || source_cfg_node(cfg, node)->short_circuits ||
	    source_cfg_node(cfg, node)->hides_flow ||
	    trail_node_in(trail, trail_exit(trail, block).place, mark->place.scope) != node)
		return;
	*ways = *ways ?: g_new0(const bool *, cfg->nodes->len);
	(*ways)[node] = ways_without(hearing, callee);
}

static bool mark_is_contradicted(const struct hearing *hearing, const struct mark *mark)
{
	const struct trail *trail = hearing->trail;

	for (struct place place = mark->place; place.scope != MAP_NONE;
	     place = body_scope(trail->body, place.scope)->call) {
		const bool **ways = hearing->ways_by_node[place.scope];
		uint32_t node = ways ? trail_node(trail, &place) : MAP_NONE;

		while (node != MAP_NONE &&
		       (node = trail->cfg_of[place.scope]->flow.dominator[node]) != MAP_NONE)
			if (ways[node] && mark_is_on(trail, mark, ways[node]))
				return true;
	}
	return false;
}

void witnesses_hear(struct trail *trail)
{
	uint32_t scopes = trail->body->scopes->len;
	g_autoptr(GHashTable) ways_by_callee =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autofree const bool ***ways_by_node = g_new0(const bool **, scopes);
	struct hearing hearing = { trail, ways_by_callee, ways_by_node };

	array_each (struct mark, mark, trail->marks)
		witness_add(&hearing, mark);
	/*
	 * A statement that has a copy without the call, or with another, makes it only sometimes.
	 */
	array_each (struct mark, mark, trail->marks) {
		const bool **ways = ways_at(&hearing, &mark->place);

		if (ways && *ways && !(mark->flags & STATEMENT_DOUBTFUL) &&
		    mark_is_on(trail, mark, *ways))
			*ways = NULL;
	}
	array_each (struct mark, mark, trail->marks)
		if (mark_is_contradicted(&hearing, mark))
			mark->flags |= STATEMENT_DOUBTFUL;
	for (uint32_t scope = 0; scope < scopes; scope++)
		g_free((void *)ways_by_node[scope]);
}
