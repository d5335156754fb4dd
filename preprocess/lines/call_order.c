#include "preprocess/lines/call_order.h"

#include "lib/util/worklist.h"

struct call_check {
	struct attribution_context *context;
	/* For a callee's name, whether each block can be got past without having called it. */
	GHashTable *ways_by_callee;
	/* By scope and node: those ways, if the node always makes that call. Both may be NULL. */
	const bool ***ways_by_node;
};

/* A jump table's targets are overstated when in doubt, and so are the blocks that are open. */
static bool way_is_certain(const struct attribution_context *context, uint32_t from, uint32_t to)
{
	if (from == context->graph->blocks.count)
		return to == 0;
	return context_block(context, from)->end != END_SWITCHES ||
	       context->flow.previous[to].count == 1;
}

static const bool *ways_without(struct call_check *call_check, const char *callee)
{
	const struct attribution_context *context = call_check->context;
	bool *open = g_hash_table_lookup(call_check->ways_by_callee, callee);

	if (open)
		return open;
	open = g_new0(bool, context->flow.count);
	g_hash_table_insert(call_check->ways_by_callee, (char *)callee, open);

	g_auto(Worklist) work = worklist_new(context->flow.count);

	worklist_add(&work, context->graph->blocks.count);
	for (uint32_t from; worklist_next(&work, &from);) {
		span_each (i, context->flow.next[from]) {
			uint32_t block = context->flow.neighbours[i];

			if (open[block] || !way_is_certain(context, from, block) ||
			    g_str_equal(context_block(context, block)->callee, callee))
				continue;
			open[block] = true;
			worklist_add(&work, block);
		}
	}
	return open;
}

/* Where the node of a place keeps its ways, or NULL if its scope has no witness. */
static const bool **ways_at(const struct call_check *call_check, const struct place *place)
{
	uint32_t node = call_check->ways_by_node[place->scope]
				? context_node(call_check->context, place)
				: MAP_NONE;

	return node == MAP_NONE ? NULL : &call_check->ways_by_node[place->scope][node];
}

static bool placement_is_on(const struct attribution_context *context,
			    const struct placement *placement, const bool *ways)
{
	uint32_t first = context->graph->blocks.first;

	return ways[placement->block - first] &&
	       (placement->edge == MAP_NONE ||
		ways[map_edge(context->graph->map, placement->edge)->from - first]);
}

/* A witness is a statement whose marker is followed by its call, with no branch between. */
static void call_add(struct call_check *call_check, const struct placement *placement)
{
	const struct attribution_context *context = call_check->context;
	const struct source_cfg *cfg = context->cfg_of[placement->place.scope];
	uint32_t block = placement->block - context->graph->blocks.first;
	const char *callee = context_block(context, block)->callee;
	uint32_t node = *callee ? context_node(context, &placement->place) : MAP_NONE;
	const bool ***ways = &call_check->ways_by_node[placement->place.scope];

	if (node == MAP_NONE || source_cfg_node(cfg, node)->short_circuits ||
	    source_cfg_node(cfg, node)->hides_flow ||
	    context_node_in(context, context_exit(context, block).place, placement->place.scope) !=
		    node)
		return;
	*ways = *ways ?: g_new0(const bool *, cfg->nodes->len);
	(*ways)[node] = ways_without(call_check, callee);
}

static bool placement_is_contradicted(const struct call_check *call_check,
				      const struct placement *placement)
{
	const struct attribution_context *context = call_check->context;

	for (struct place place = placement->place; place.scope != MAP_NONE;
	     place = function_info_scope(context->debuginfo, place.scope)->call) {
		const bool **ways = call_check->ways_by_node[place.scope];
		uint32_t node = ways ? context_node(context, &place) : MAP_NONE;

		while (node != MAP_NONE &&
		       (node = context->cfg_of[place.scope]->flow.dominator[node]) != MAP_NONE)
			if (ways[node] && placement_is_on(context, placement, ways[node]))
				return true;
	}
	return false;
}

void call_order_check(struct attribution_context *context)
{
	uint32_t scopes = context->debuginfo->scopes->len;
	g_autoptr(GHashTable) ways_by_callee =
		g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autofree const bool ***ways_by_node = g_new0(const bool **, scopes);
	struct call_check call_check = { context, ways_by_callee, ways_by_node };

	array_each (struct placement, placement, context->placements)
		call_add(&call_check, placement);
	/*
	 * A statement that has a copy without the call, or with another, makes it only sometimes.
	 */
	array_each (struct placement, placement, context->placements) {
		const bool **ways = ways_at(&call_check, &placement->place);

		if (ways && *ways && !(placement->flags & STATEMENT_DOUBTFUL) &&
		    placement_is_on(context, placement, *ways))
			*ways = NULL;
	}
	array_each (struct placement, placement, context->placements)
		if (placement_is_contradicted(&call_check, placement))
			placement->flags |= STATEMENT_DOUBTFUL;
	for (uint32_t scope = 0; scope < scopes; scope++)
		g_free((void *)ways_by_node[scope]);
}
