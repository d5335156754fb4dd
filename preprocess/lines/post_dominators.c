#include "preprocess/lines/post_dominators.h"

/*
 * The placements of one scope, and a search through the blocks for a way that passes none of a
 * node's.
 */
struct post_dominator_search {
	struct attribution_context *context;
	uint32_t scope;
	GArray *proofs;	   /* the scope's, by node */
	uint32_t *visited; /* by block: the number of the last search to get there */
	uint32_t number;
	GArray *pending, *escapes; /* blocks */
};

struct step_proof {
	uint64_t node; /* first and wide, to be sorted as an address is */
	uint32_t block;
	struct placement placement;
};

static struct map_span proofs_of(const struct post_dominator_search *search, uint32_t node)
{
	uint32_t first = address_search(search->proofs, node);

	return (struct map_span){ first, address_search(search->proofs, node + 1ULL) - first };
}

static const struct step_proof *proof_at(const struct post_dominator_search *search, uint32_t index)
{
	return &g_array_index(search->proofs, struct step_proof, index);
}

static bool node_is_reported(const struct post_dominator_search *search, uint32_t node)
{
	return source_cfg_node(search->context->cfg_of[search->scope], node)->reported;
}

/* Whether the block has rows, and none of them in the scope. */
static bool block_is_outside(const struct post_dominator_search *search, uint32_t block)
{
	span_each (i, search->context->rows_of[block]) {
		struct place place = context_row(search->context, i)->place;

		if (function_info_project(search->context->debuginfo, &place, search->scope))
			return false;
	}
	return search->context->rows_of[block].count > 0;
}

/*
 * Follows the ways from the proof that pass no block with the node. Sets search->escapes to where
 * they leave the scope, and gives whether a call on one of them may fail to return.
 */
static bool ways_follow(struct post_dominator_search *search, const struct step_proof *from,
			uint32_t node)
{
	const struct attribution_context *context = search->context;
	struct map_span proofs = proofs_of(search, node);
	bool calls = false;

	search->number++;
	g_array_set_size(search->pending, 0);
	g_array_set_size(search->escapes, 0);
	span_each (i, proofs) {
		if (digraph_dominates(&context->flow, proof_at(search, i)->block, from->block))
			return false;
		search->visited[proof_at(search, i)->block] = search->number;
	}
	g_array_append_val(search->pending, from->block);
	for (uint32_t done = 0; done < search->pending->len; done++) {
		uint32_t block = g_array_index(search->pending, uint32_t, done);
		enum block_end end = context_block(context, block)->end;
		bool outside = done && block_is_outside(search, block);

		if (search->visited[block] == search->number)
			continue;
		search->visited[block] = search->number;
		calls |= !outside && (end == END_CALLS || end == END_TRAPS);
		if (outside || end == END_RETURNS || end == END_TAIL_CALLS)
			g_array_append_val(search->escapes, block);
		else
			g_array_append_vals(search->pending,
					    context->flow.neighbours +
						    context->flow.next[block].first,
					    context->flow.next[block].count);
	}
	return calls;
}

static void follower_place(struct post_dominator_search *search, const struct step_proof *proof,
			   uint32_t node, bool calls)
{
	struct attribution_context *context = search->context;
	struct block_row row = { proof->placement.place, proof->placement.address, proof->block,
				 0 };
	bool settled = calls;

	/* Past a call, only having left the scope shows that the node ran. */
	if (settled)
		array_each (uint32_t, block, search->escapes) {
			struct block_row escape = { .address =
							    context_block(context, *block)->address,
						    .block = *block };

			if (proof->placement.edge == MAP_NONE &&
			    digraph_dominates(&context->flow, proof->block, *block))
				context_place_node(context, &escape, search->scope, node, MAP_NONE,
						   STATEMENT_IMPLIED);
			else
				settled = false;
		}
	if (!settled)
		context_place_node(context, &row, search->scope, node, proof->placement.edge,
				   calls ? STATEMENT_DOUBTFUL : STATEMENT_IMPLIED);
}

static void proof_collect(struct post_dominator_search *search, const struct step_proof *proof)
{
	const struct source_cfg *cfg = search->context->cfg_of[search->scope];

	for (uint32_t node = cfg->backflow.dominator[proof->node]; node != MAP_NONE;
	     node = cfg->backflow.dominator[node]) {
		if (!node_is_reported(search, node))
			continue;

		bool calls = ways_follow(search, proof, node);

		if (!search->escapes->len)
			return;
		follower_place(search, proof, node, calls);
	}
}

/* The proofs of the nearest node before this one that has any, unless a call lies between. */
static struct map_span proofs_before(const struct post_dominator_search *search, uint32_t node)
{
	const struct source_cfg *cfg = search->context->cfg_of[search->scope];

	while (node != MAP_NONE && !proofs_of(search, node).count) {
		if (source_cfg_node(cfg, node)->calls &&
		    source_cfg_node(cfg, node)->kind == NODE_SIMPLE &&
		    !source_cfg_node(cfg, node)->hides_flow && node_is_reported(search, node))
			return (struct map_span){ 0 };
		node = cfg->flow.dominator[node];
	}
	return proofs_of(search, node);
}

/* Without markers, a statement that was folded away in this copy leaves no sign either way. */
static void vanished_nodes_doubt(struct post_dominator_search *search)
{
	const struct source_cfg *cfg = search->context->cfg_of[search->scope];

	for (uint32_t node = 0; node < cfg->nodes->len; node++) {
		if (proofs_of(search, node).count || !node_is_reported(search, node))
			continue;

		struct map_span before = proofs_before(search, node);

		span_each (i, before) {
			const struct step_proof *proof = proof_at(search, i);
			struct block_row row = { proof->placement.place, proof->placement.address,
						 proof->block, 0 };

			context_place_node(search->context, &row, search->scope, node, MAP_NONE,
					   STATEMENT_DOUBTFUL);
		}
	}
}

static int placement_compare_scope(const void *a, const void *b)
{
	return COMPARE(((const struct placement *)a)->place.scope,
		       ((const struct placement *)b)->place.scope);
}

void post_dominators_infer(struct attribution_context *context)
{
	g_autoptr(GArray) placements = g_array_copy(context->placements);
	g_autoptr(GArray) proofs = array_new(struct step_proof);
	g_autoptr(GArray) pending = array_new(uint32_t);
	g_autoptr(GArray) escapes = array_new(uint32_t);
	g_autofree uint32_t *visited = g_new0(uint32_t, context->flow.count);
	struct post_dominator_search search = { context, 0, proofs, visited, 0, pending, escapes };

	g_array_sort(placements, placement_compare_scope);
	array_each (struct placement, placement, placements) {
		uint32_t node = context_node(context, &placement->place);

		if (node != MAP_NONE)
			array_add(struct step_proof, proofs, node,
				  placement->block - context->graph->blocks.first, *placement);
		if (placement + 1 != placement_end &&
		    placement[1].place.scope == placement->place.scope)
			continue;
		search.scope = placement->place.scope;
		g_array_sort(proofs, address_compare);
		array_each (struct step_proof, proof, proofs)
			if (!(proof->placement.flags & (STATEMENT_IMPLIED | STATEMENT_DOUBTFUL)))
				proof_collect(&search, proof);
		if (proofs->len && !context->by_markers)
			vanished_nodes_doubt(&search);
		g_array_set_size(proofs, 0);
	}
}
