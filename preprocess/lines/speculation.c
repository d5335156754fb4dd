#include "preprocess/lines/speculation.h"

#include "lib/util/worklist.h"

static bool block_has_node(const struct attribution_context *context, uint32_t block,
			   uint32_t scope, uint32_t node)
{
	span_each (i, context->rows_of[block])
		if (context_node_in(context, context_row(context, i)->place, scope) == node)
			return true;
	return false;
}

/* Whether every way to the block passes a branch in a block that has some of the test. */
static bool test_decides(const struct attribution_context *context, uint32_t block, uint32_t scope,
			 uint32_t test)
{
	g_auto(Worklist) work = worklist_new(context->flow.count);

	worklist_add(&work, block);
	while (worklist_next(&work, &block)) {
		span_each (i, context->flow.previous[block]) {
			uint32_t before = context->flow.neighbours[i];

			if (before == context->graph->blocks.count)
				return false;
			if (context->flow.next[before].count < 2 ||
			    !block_has_node(context, before, scope, test))
				worklist_add(&work, before);
		}
	}
	return true;
}

/* Calls and branches are not run ahead of their turn. */
static bool block_ends_in_node(const struct attribution_context *context, uint32_t block,
			       uint32_t scope, uint32_t node)
{

	enum block_end end = context_block(context, block)->end;

	return end >= END_BRANCHES && end <= END_TAIL_CALLS &&
	       context_node_in(context, context_exit(context, block).place, scope) == node;
}

/*
 * A value that a loop leaves behind is often worked out after it, in the name of the loop's body.
 */
static bool block_follows_loop(const struct attribution_context *context, uint32_t block,
			       uint32_t scope, uint32_t test)
{
	for (uint32_t above = block; above < context->graph->blocks.count;
	     above = context->flow.dominator[above])
		if (block_has_node(context, above, scope, test))
			return context->loops[above].depth > context->loops[block].depth;
	return false;
}

/*
 * Whether several ways lead into the block, and it has a statement that comes after the guard's
 * arms.
 */
static bool block_joins_arms(const struct attribution_context *context, uint32_t block,
			     uint32_t scope, uint32_t guard)
{
	const struct source_cfg *cfg = context->cfg_of[scope];

	span_each (i, context->rows_of[block]) {
		uint32_t node = context_node_in(context, context_row(context, i)->place, scope);

		if (node != MAP_NONE && node != guard &&
		    source_cfg_node(cfg, node)->kind != NODE_BRACE &&
		    digraph_dominates(&cfg->backflow, node, guard) &&
		    context->flow.previous[block].count > 1)
			return true;
	}
	return false;
}

static bool scope_has_node(const struct attribution_context *context, uint32_t scope, uint32_t node)
{
	for (uint32_t block = 0; block < context->graph->blocks.count; block++)
		if (block_has_node(context, block, scope, node))
			return true;
	return false;
}

/* A later line of a condition that short-circuits needs a branch between it and the first. */
static bool line_shares_block(const struct attribution_context *context,
			      const struct block_row *row, const struct place *place, uint32_t node)
{
	span_each (i, context->rows_of[row->block]) {
		struct place other = context_row(context, i)->place;

		if (context_row(context, i) < row &&
		    function_info_project(context->debuginfo, &other, place->scope) &&
		    other.line < place->line && context_node(context, &other) == node)
			return true;
	}
	return false;
}

static bool row_may_be_early(const struct attribution_context *context, const struct block_row *row,
			     struct place place)
{
	uint32_t scope = place.scope, index = context_node(context, &place);

	if (index == MAP_NONE)
		return false;

	const struct source_cfg *cfg = context->cfg_of[scope];
	const struct source_node *node = source_cfg_node(cfg, index);

	if (node->short_circuits && line_shares_block(context, row, &place, index))
		return true;
	if (node->guard == MAP_NONE || block_ends_in_node(context, row->block, scope, index))
		return false;

	const struct source_node *guard = source_cfg_node(cfg, node->guard);

	if (guard->loops && node->kind == NODE_SIMPLE && !node->calls &&
	    cfg->backflow.dominator[index] == node->guard &&
	    block_follows_loop(context, row->block, scope, node->guard))
		return true;
	if (block_joins_arms(context, row->block, scope, node->guard))
		return true;
	/* A loop that counts is often known to run once, and then rightly starts with its body. */
	return !guard->counts && !test_decides(context, row->block, scope, node->guard) &&
	       (block_has_node(context, row->block, scope, node->guard) ||
		(scope == row->place.scope && !node->calls &&
		 scope_has_node(context, scope, node->guard)));
}

void speculation_attribute(struct attribution_context *context)
{
	array_each (struct block_row, row, context->rows) {
		bool early = false;

		for (struct place place = row->place; place.scope != MAP_NONE && !early;
		     place = function_info_scope(context->debuginfo, place.scope)->call)
			early = row_may_be_early(context, row, place);
		context_place(context, row, MAP_NONE, early ? STATEMENT_DOUBTFUL : 0);
	}
}
