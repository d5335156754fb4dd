#include "preprocess/lines/dominators.h"

struct dominator_inference {
	struct attribution_context *context;
	/* From a scope and line, or a scope and node, to a list of the blocks that prove it ran. */
	GHashTable *lines, *nodes;
};

static void *key_of(uint32_t scope, uint32_t number)
{
	return GSIZE_TO_POINTER((gsize)scope << 32 | number);
}

static bool is_proved(const struct dominator_inference *inference, GHashTable *table, void *key,
		      uint32_t block)
{
	for (GSList *proof = g_hash_table_lookup(table, key); proof; proof = proof->next)
		if (digraph_dominates(&inference->context->flow, GPOINTER_TO_UINT(proof->data),
				      block))
			return true;
	return false;
}

static void proof_add(GHashTable *table, void *key, uint32_t block)
{
	GSList *proofs = g_hash_table_lookup(table, key);

	if (proofs && GPOINTER_TO_UINT(proofs->data) == block)
		return;
	g_hash_table_steal(table, key);
	g_hash_table_insert(table, key, g_slist_prepend(proofs, GUINT_TO_POINTER(block)));
}

/* Places the node's lines, and takes back those placements that say nothing new. */
static void node_imply(struct dominator_inference *inference, const struct block_row *row,
		       const struct placement *by, uint32_t scope, uint32_t node)
{
	GArray *placements = inference->context->placements;
	uint32_t first = placements->len;

	context_place_node(inference->context, row, scope, node, by->edge, STATEMENT_IMPLIED);
	for (uint32_t i = placements->len; i-- > first;) {
		void *key =
			key_of(scope, g_array_index(placements, struct placement, i).place.line);

		if (is_proved(inference, inference->lines, key, row->block))
			g_array_remove_index(placements, i);
		else if (by->edge == MAP_NONE)
			proof_add(inference->lines, key, row->block);
	}
}

static void placement_imply(struct dominator_inference *inference, struct placement placement)
{
	struct attribution_context *context = inference->context;
	struct block_row row = { placement.place, placement.address,
				 placement.block - context->graph->blocks.first, 0 };

	for (struct place place = placement.place; place.scope != MAP_NONE;
	     place = function_info_scope(context->debuginfo, place.scope)->call)
		for (uint32_t node = context_node(context, &place); node != MAP_NONE;
		     node = context->cfg_of[place.scope]->flow.dominator[node]) {
			if (is_proved(inference, inference->nodes, key_of(place.scope, node),
				      row.block))
				return;
			if (placement.edge == MAP_NONE)
				proof_add(inference->nodes, key_of(place.scope, node), row.block);
			node_imply(inference, &row, &placement, place.scope, node);
		}
}

/*
 * A branch or a call that ran bars "missed" for its line, even if its marker is not on this path.
 */
static void exit_imply(struct dominator_inference *inference, uint32_t block)
{
	struct attribution_context *context = inference->context;
	enum block_end end = context_block(context, block)->end;
	struct block_row row = context_exit(context, block);

	if (end >= END_BRANCHES && end <= END_TAIL_CALLS && row.place.file &&
	    !is_proved(inference, inference->lines, key_of(row.place.scope, row.place.line), block))
		context_place(context, &row, MAP_NONE, STATEMENT_DOUBTFUL);
}

void dominators_infer(struct attribution_context *context)
{
	g_autoptr(GHashTable) lines =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
	g_autoptr(GHashTable) nodes =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
	struct dominator_inference inference = { context, lines, nodes };
	uint32_t count = context->placements->len;

	array_each (struct placement, placement, context->placements)
		if (placement->edge == MAP_NONE && !(placement->flags & STATEMENT_DOUBTFUL))
			proof_add(lines, key_of(placement->place.scope, placement->place.line),
				  placement->block - context->graph->blocks.first);
	for (uint32_t i = 0; i < count; i++)
		if (!(g_array_index(context->placements, struct placement, i).flags &
		      STATEMENT_DOUBTFUL))
			placement_imply(&inference,
					g_array_index(context->placements, struct placement, i));

	for (uint32_t block = 0; block < context->graph->blocks.count; block++)
		exit_imply(&inference, block);
}
