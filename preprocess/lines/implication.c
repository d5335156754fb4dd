#include "preprocess/lines/implication.h"

struct prover {
	struct trail *trail;
	/* From a scope and line, or a scope and node, to a list of the blocks that prove it ran. */
	GHashTable *lines, *nodes;
};

static void *key_of(uint32_t scope, uint32_t number)
{
	return GSIZE_TO_POINTER((gsize)scope << 32 | number);
}

static bool is_proved(const struct prover *prover, GHashTable *table, void *key, uint32_t block)
{
	for (GSList *proof = g_hash_table_lookup(table, key); proof; proof = proof->next)
		if (digraph_dominates(&prover->trail->flow, GPOINTER_TO_UINT(proof->data), block))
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

/* Marks the node's lines, and takes back those marks that say nothing new. */
static void node_imply(struct prover *prover, const struct clue *clue, const struct mark *by,
		       uint32_t scope, uint32_t node)
{
	GArray *marks = prover->trail->marks;
	uint32_t first = marks->len;

	trail_mark_node(prover->trail, clue, scope, node, by->edge, STATEMENT_IMPLIED);
	for (uint32_t i = marks->len; i-- > first;) {
		void *key = key_of(scope, g_array_index(marks, struct mark, i).place.line);

		if (is_proved(prover, prover->lines, key, clue->block))
			g_array_remove_index(marks, i);
		else if (by->edge == MAP_NONE)
			proof_add(prover->lines, key, clue->block);
	}
}

static void mark_imply(struct prover *prover, struct mark mark)
{
	struct trail *trail = prover->trail;
	struct clue clue = { mark.place, mark.address, mark.block - trail->graph->blocks.first, 0 };

	for (struct place place = mark.place; place.scope != MAP_NONE;
	     place = body_scope(trail->body, place.scope)->call)
		for (uint32_t node = trail_node(trail, &place); node != MAP_NONE;
		     node = trail->cfg_of[place.scope]->flow.dominator[node]) {
			if (is_proved(prover, prover->nodes, key_of(place.scope, node), clue.block))
				return;
			if (mark.edge == MAP_NONE)
				proof_add(prover->nodes, key_of(place.scope, node), clue.block);
			node_imply(prover, &clue, &mark, place.scope, node);
		}
}

/*
 * A branch or a call that ran bars "missed" for its line, even if its marker is not on this path.
 */
static void exit_imply(struct prover *prover, uint32_t block)
{
	struct trail *trail = prover->trail;
	enum block_end end = trail_block(trail, block)->end;
	struct clue clue = trail_exit(trail, block);

	if (end >= END_BRANCHES && end <= END_TAIL_CALLS && clue.place.file &&
	    !is_proved(prover, prover->lines, key_of(clue.place.scope, clue.place.line), block))
		trail_mark(trail, &clue, MAP_NONE, STATEMENT_DOUBTFUL);
}

void implication_add(struct trail *trail)
{
	g_autoptr(GHashTable) lines =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
	g_autoptr(GHashTable) nodes =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_slist_free);
	struct prover prover = { trail, lines, nodes };
	uint32_t count = trail->marks->len;

	array_each (struct mark, mark, trail->marks)
		if (mark->edge == MAP_NONE && !(mark->flags & STATEMENT_DOUBTFUL))
			proof_add(lines, key_of(mark->place.scope, mark->place.line),
				  mark->block - trail->graph->blocks.first);
	for (uint32_t i = 0; i < count; i++)
		if (!(g_array_index(trail->marks, struct mark, i).flags & STATEMENT_DOUBTFUL))
			mark_imply(&prover, g_array_index(trail->marks, struct mark, i));

	for (uint32_t block = 0; block < trail->graph->blocks.count; block++)
		exit_imply(&prover, block);
}
