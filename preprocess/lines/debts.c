#include "preprocess/lines/debts.h"

/*
 * The marks of one scope, and a search through the blocks for a way that passes none of a node's.
 */
struct audit {
	struct trail *trail;
	uint32_t scope;
	GArray *proofs;	   /* the scope's, by node */
	uint32_t *visited; /* by block: the number of the last search to get there */
	uint32_t search;
	GArray *pending, *escapes; /* blocks */
};

struct proof {
	uint64_t node; /* first and wide, to be sorted as an address is */
	uint32_t block;
	struct mark mark;
};

static struct map_span proofs_of(const struct audit *audit, uint32_t node)
{
	uint32_t first = address_search(audit->proofs, node);

	return (struct map_span){ first, address_search(audit->proofs, node + 1ULL) - first };
}

static const struct proof *proof_at(const struct audit *audit, uint32_t index)
{
	return &g_array_index(audit->proofs, struct proof, index);
}

static bool node_is_reported(const struct audit *audit, uint32_t node)
{
	return source_cfg_node(audit->trail->cfg_of[audit->scope], node)->reported;
}

/* Whether the block has clues, and none of them in the scope. */
static bool block_is_outside(const struct audit *audit, uint32_t block)
{
	span_each (i, audit->trail->clues_of[block]) {
		struct place place = trail_clue(audit->trail, i)->place;

		if (body_project(audit->trail->body, &place, audit->scope))
			return false;
	}
	return audit->trail->clues_of[block].count > 0;
}

/*
 * Follows the ways from the proof that pass no block with the node. Sets audit->escapes to where
 * they leave the scope, and gives whether a call on one of them may fail to return.
 */
static bool ways_follow(struct audit *audit, const struct proof *from, uint32_t node)
{
	const struct trail *trail = audit->trail;
	struct map_span payments = proofs_of(audit, node);
	bool calls = false;

	audit->search++;
	g_array_set_size(audit->pending, 0);
	g_array_set_size(audit->escapes, 0);
	span_each (i, payments) {
		if (digraph_dominates(&trail->flow, proof_at(audit, i)->block, from->block))
			return false;
		audit->visited[proof_at(audit, i)->block] = audit->search;
	}
	g_array_append_val(audit->pending, from->block);
	for (uint32_t done = 0; done < audit->pending->len; done++) {
		uint32_t block = g_array_index(audit->pending, uint32_t, done);
		enum block_end end = trail_block(trail, block)->end;
		bool outside = done && block_is_outside(audit, block);

		if (audit->visited[block] == audit->search)
			continue;
		audit->visited[block] = audit->search;
		calls |= !outside && (end == END_CALLS || end == END_TRAPS);
		if (outside || end == END_RETURNS || end == END_TAIL_CALLS)
			g_array_append_val(audit->escapes, block);
		else
			g_array_append_vals(audit->pending,
					    trail->flow.neighbours + trail->flow.next[block].first,
					    trail->flow.next[block].count);
	}
	return calls;
}

static void debt_mark(struct audit *audit, const struct proof *proof, uint32_t node, bool calls)
{
	struct trail *trail = audit->trail;
	struct clue clue = { proof->mark.place, proof->mark.address, proof->block, 0 };
	bool settled = calls;

	/* Past a call, only having left the scope shows that the node ran. */
	if (settled)
		array_each (uint32_t, block, audit->escapes) {
			struct clue escape = { .address = trail_block(trail, *block)->address,
					       .block = *block };

			if (proof->mark.edge == MAP_NONE &&
			    digraph_dominates(&trail->flow, proof->block, *block))
				trail_mark_node(trail, &escape, audit->scope, node, MAP_NONE,
						STATEMENT_IMPLIED);
			else
				settled = false;
		}
	if (!settled)
		trail_mark_node(trail, &clue, audit->scope, node, proof->mark.edge,
				calls ? STATEMENT_DOUBTFUL : STATEMENT_IMPLIED);
}

static void proof_collect(struct audit *audit, const struct proof *proof)
{
	const struct source_cfg *cfg = audit->trail->cfg_of[audit->scope];

	for (uint32_t node = cfg->backflow.dominator[proof->node]; node != MAP_NONE;
	     node = cfg->backflow.dominator[node]) {
		if (!node_is_reported(audit, node))
			continue;

		bool calls = ways_follow(audit, proof, node);

		if (!audit->escapes->len)
			return;
		debt_mark(audit, proof, node, calls);
	}
}

/* The proofs of the nearest node before this one that has any, unless a call lies between. */
static struct map_span proofs_before(const struct audit *audit, uint32_t node)
{
	const struct source_cfg *cfg = audit->trail->cfg_of[audit->scope];

	while (node != MAP_NONE && !proofs_of(audit, node).count) {
		if (source_cfg_node(cfg, node)->calls &&
		    source_cfg_node(cfg, node)->kind == NODE_SIMPLE &&
		    !source_cfg_node(cfg, node)->hides_flow && node_is_reported(audit, node))
			return (struct map_span){ 0 };
		node = cfg->flow.dominator[node];
	}
	return proofs_of(audit, node);
}

/* Without markers, a statement that was folded away in this copy leaves no sign either way. */
static void vanished_nodes_doubt(struct audit *audit)
{
	const struct source_cfg *cfg = audit->trail->cfg_of[audit->scope];

	for (uint32_t node = 0; node < cfg->nodes->len; node++) {
		if (proofs_of(audit, node).count || !node_is_reported(audit, node))
			continue;

		struct map_span before = proofs_before(audit, node);

		span_each (i, before) {
			const struct proof *proof = proof_at(audit, i);
			struct clue clue = { proof->mark.place, proof->mark.address, proof->block,
					     0 };

			trail_mark_node(audit->trail, &clue, audit->scope, node, MAP_NONE,
					STATEMENT_DOUBTFUL);
		}
	}
}

static int mark_compare_scope(const void *a, const void *b)
{
	return COMPARE(((const struct mark *)a)->place.scope,
		       ((const struct mark *)b)->place.scope);
}

void debts_add(struct trail *trail)
{
	g_autoptr(GArray) marks = g_array_copy(trail->marks);
	g_autoptr(GArray) proofs = array_new(struct proof);
	g_autoptr(GArray) pending = array_new(uint32_t);
	g_autoptr(GArray) escapes = array_new(uint32_t);
	g_autofree uint32_t *visited = g_new0(uint32_t, trail->flow.count);
	struct audit audit = { trail, 0, proofs, visited, 0, pending, escapes };

	g_array_sort(marks, mark_compare_scope);
	array_each (struct mark, mark, marks) {
		uint32_t node = trail_node(trail, &mark->place);

		if (node != MAP_NONE)
			array_add(struct proof, proofs, node,
				  mark->block - trail->graph->blocks.first, *mark);
		if (mark + 1 != mark_end && mark[1].place.scope == mark->place.scope)
			continue;
		audit.scope = mark->place.scope;
		g_array_sort(proofs, address_compare);
		array_each (struct proof, proof, proofs)
			if (!(proof->mark.flags & (STATEMENT_IMPLIED | STATEMENT_DOUBTFUL)))
				proof_collect(&audit, proof);
		if (proofs->len && !trail->by_markers)
			vanished_nodes_doubt(&audit);
		g_array_set_size(proofs, 0);
	}
}
