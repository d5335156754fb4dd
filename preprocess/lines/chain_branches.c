#include "preprocess/lines/chain_branches.h"

#include "preprocess/code/decision_tree.h"
#include "preprocess/lines/comparison_chains.h"
#include "preprocess/lines/costs.h"

#define sample_each(index, set)                                      \
	for (uint32_t index = 0; index < MAX_CHAIN_SAMPLES; index++) \
		if ((set) >> (index)&1)

struct tree_edge {
	uint32_t block, position;
	uint32_t target; /* past any blocks that only jump */
	uint64_t samples;
	bool is_inner; /* the tree goes on */
	bool is_open;  /* it does not, but more code of the conditions follows */
};

struct tree {
	struct events *events;
	const struct comparison_chain *chain;
	GHashTable *taken; /* from an edge to the set of samples that take it */
	GArray *edges;	   /* struct tree_edge, with those of a block together */
};

static uint64_t edge_samples(const struct tree *tree, uint32_t edge)
{
	return GPOINTER_TO_SIZE(g_hash_table_lookup(tree->taken, GUINT_TO_POINTER(edge)));
}

static uint64_t block_samples(const struct tree *tree, uint32_t block)
{
	uint64_t samples = 0;

	span_each (edge, observed_block(tree->events->automaton->code, block)->edges)
		samples |= edge_samples(tree, edge);
	return samples;
}

static bool event_is_in_chain(const struct tree *tree, const struct event *event)
{
	const struct automaton *automaton = tree->events->automaton;

	array_each (uint32_t, node, tree->chain->conditions)
		if (node_range_holds(event->nodes, *node) ||
		    node_range_holds(event->nodes, node_test(automaton, *node)))
			return true;
	return false;
}

/* The block's first event that is evidence, but for the conditions' own code; or NULL. */
static const struct event *block_first_event(const struct tree *tree, uint32_t block)
{
	span_each (i, tree->events->of_block[block]) {
		const struct event *event = event_at(tree->events, i);

		if (!event->is_idle &&
		    (event->kind != EVENT_CODE || !event_is_in_chain(tree, event)))
			return event;
	}
	return NULL;
}

static const uint32_t *sample_path(const struct tree *tree, uint32_t sample)
{
	return &g_array_index(tree->chain->states, uint32_t,
			      chain_sample_at(tree->chain, sample)->path.first);
}

static uint32_t sample_end(const struct tree *tree, uint32_t sample)
{
	return sample_path(tree, sample)[chain_sample_at(tree->chain, sample)->path.count - 1];
}

/* Whether the next branch parts some of the samples that the conditions part too. */
static bool samples_part_later(const struct tree *tree, uint32_t block, uint64_t samples)
{
	const struct observed_code *code = tree->events->automaton->code;
	bool differ = false;

	block = block_follow_jumps(code, block);
	sample_each (i, samples)
		differ |= sample_end(tree, i) != sample_end(tree, __builtin_ctzll(samples));
	return differ && observed_block(code, block)->edges.count > 1 &&
	       samples & block_samples(tree, block);
}

static struct tree_edge edge_describe(const struct tree *tree, uint32_t edge, uint64_t samples)
{
	const struct observed_code *code = tree->events->automaton->code;
	struct tree_edge found = { .block = edge_source(code, edge),
				   .target = edge_target(code, edge),
				   .samples = samples };
	bool joins = block_is_join(code, found.target);

	found.position = edge - observed_block(code, found.block)->edges.first;
	for (int i = 0; i < MAX_JUMPS && !block_first_event(tree, found.target) &&
			block_runs_straight_on(observed_block(code, found.target));
	     i++) {
		found.target = edge_target(code, observed_block(code, found.target)->edges.first);
		joins |= block_is_join(code, found.target);
	}

	const struct event *event = block_first_event(tree, found.target);

	found.is_open = event && (event_is_in_chain(tree, event) ||
				  (event->kind == EVENT_BRANCH && event->nodes.first == MAP_NONE &&
				   !event->is_outside));
	found.is_inner = found.is_open && !joins &&
			 event == block_branch(tree->events, found.target) && !event->cases &&
			 !event->chain && !(samples & ~block_samples(tree, found.target));
	found.is_open = !found.is_inner &&
			(found.is_open || samples_part_later(tree, found.target, samples));
	return found;
}

/* False if a branch tells apart values that the text does not. */
static bool tree_grow(struct tree *tree, uint32_t block, uint64_t samples)
{
	struct map_span edges = observed_block(tree->events->automaton->code, block)->edges;
	struct map_span added = { .first = tree->edges->len, .count = edges.count };

	span_each (edge, edges) {
		struct tree_edge found =
			edge_describe(tree, edge, samples & edge_samples(tree, edge));

		if (!found.samples)
			return false;
		array_append(tree->edges, &found);
	}
	span_each (i, added) {
		struct tree_edge edge = g_array_index(tree->edges, struct tree_edge, i);

		if (edge.is_inner && !tree_grow(tree, edge.target, edge.samples))
			return false;
	}
	return true;
}

/* Values with one outcome must reach one block, and some constant must part from its neighbour. */
static bool tree_fits(const struct tree *tree)
{
	const struct tree_edge *leaves[MAX_CHAIN_SAMPLES] = { NULL };
	bool parts = false;

	array_each (const struct tree_edge, edge, tree->edges)
		sample_each (i, edge->is_inner ? 0 : edge->samples)
			leaves[i] = edge;
	for (uint32_t i = 0; i < tree->chain->samples->len; i++)
		for (uint32_t j = 0; leaves[i] && j < i; j++) {
			if (!leaves[j] || leaves[i]->target == leaves[j]->target)
				continue;
			if (sample_end(tree, i) != sample_end(tree, j))
				parts |= j + 1 == i &&
					 (chain_sample_at(tree->chain, i)->is_nontrivial_constant ||
					  chain_sample_at(tree->chain, j)->is_nontrivial_constant);
			else if (!leaves[i]->is_open && !leaves[j]->is_open)
				return false;
		}
	return parts;
}

/* How many states the edge's samples all pass, up to an outcome and short of the code ahead. */
static uint32_t shared_length(const struct tree *tree, const struct tree_edge *edge)
{
	const struct automaton *automaton = tree->events->automaton;
	const struct event *next = block_first_event(tree, edge->target);
	uint32_t first = __builtin_ctzll(edge->samples);
	uint32_t length = chain_sample_at(tree->chain, first)->path.count;
	const uint32_t *path = sample_path(tree, first);

	sample_each (i, edge->samples)
		for (uint32_t at = 0; at < length; at++)
			if (sample_path(tree, i)[at] != path[at] ||
			    (next &&
			     node_range_holds(next->nodes, state_at(automaton, path[at])->node)))
				length = at;
	while (length && !state_is_outcome(state_at(automaton, path[length - 1])))
		length--;
	return length;
}

static void way_add(const struct tree *tree, GArray *ways, uint32_t edge, uint32_t sample,
		    uint32_t length)
{
	const struct automaton *automaton = tree->events->automaton;
	const uint32_t *path = sample_path(tree, sample);

	array_each (struct way, way, ways)
		if (way->edge == edge && way->before_count + 1 == length &&
		    way->state == path[length - 1] &&
		    !memcmp(way->before, path, way->before_count * sizeof(*path)))
			return;

	uint32_t *before = g_memdup2(path, length * sizeof(*path));

	g_ptr_array_add(tree->events->owned, before);
	array_add(struct way, ways, .edge = edge, .before = before,
		  .before_count = MAX(length, 1) - 1,
		  .state = length ? path[length - 1]
				  : node_at(automaton,
					    g_array_index(tree->chain->conditions, uint32_t, 0))
					    ->last);
}

static void branch_publish(const struct tree *tree, const struct tree_edge *edges)
{
	struct event *branch = (struct event *)block_branch(tree->events, edges->block);
	uint32_t count = observed_block(tree->events->automaton->code, edges->block)->edges.count;
	uint32_t node = g_array_index(tree->chain->conditions, uint32_t, 0);

	branch->chain = array_new(struct way);
	for (const struct tree_edge *edge = edges; edge < edges + count; edge++)
		if (edge->is_inner || edge->is_open)
			way_add(tree, branch->chain, edge->position, __builtin_ctzll(edge->samples),
				edge->is_inner ? 0 : shared_length(tree, edge));
	for (const struct tree_edge *edge = edges; edge < edges + count; edge++)
		sample_each (i, edge->is_inner || edge->is_open ? 0 : edge->samples)
			way_add(tree, branch->chain, edge->position, i,
				chain_sample_at(tree->chain, i)->path.count);
	branch->nodes = branch->compared = (struct node_range){ node, node };
	branch->ignore_cost = COST_IGNORE_CALL;
	branch->stray_cost = COST_IGNORE_BRANCH;
}

static bool origin_try(struct events *events, const struct comparison_chain *chain,
		       const struct value_origin *origin, uint32_t root)
{
	const struct observed_code *code = events->automaton->code;
	g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) edges = array_new(struct tree_edge);
	g_autoptr(GArray) followed = array_new(uint32_t);
	struct tree tree = { .events = events, .chain = chain, .taken = taken, .edges = edges };

	for (uint32_t i = 0; i < chain->samples->len; i++) {
		decision_tree_follow(code->graph, observed_code_lifted(code), origin,
				     chain_sample_at(chain, i)->value,
				     g_array_set_size(followed, 0));
		array_each (uint32_t, edge, followed)
			g_hash_table_insert(
				taken, GUINT_TO_POINTER(*edge),
				GSIZE_TO_POINTER(edge_samples(&tree, *edge) | 1ULL << i));
	}
	if (!tree_grow(&tree, root, block_samples(&tree, root)) || !tree_fits(&tree))
		return false;
	array_each (struct tree_edge, edge, edges)
		if (!edge->position)
			branch_publish(&tree, edge);
	array_each (uint32_t, node, chain->conditions)
		node_at(events->automaton, *node)->evidence |= HAS_BRANCH | HAS_OWN_BRANCH;
	return true;
}

static bool chain_try(struct events *events, uint32_t node, uint32_t root)
{
	const struct observed_code *code = events->automaton->code;
	g_autoptr(ComparisonChain) chain = comparison_chain_new(events->automaton, node);

	if (!chain || !observed_code_lifted(code))
		return false;

	g_autoptr(GArray) origins =
		decision_tree_origins(code->graph, observed_code_lifted(code)->operations,
				      block_last_instruction(code, root));

	for (uint32_t i = origins->len; i-- > 0;)
		if (origin_try(events, chain, &g_array_index(origins, struct value_origin, i),
			       root))
			return true;
	return false;
}

/*
 * GCC may give the branch of a range test the place of a later test that it has combined with that
 * one, and put the later one's markers before it. The range test's own marker is still there.
 */
static void marked_chains_try(struct events *events, uint32_t block)
{
	struct map_span span = events->of_block[block];

	span_each (i, span) {
		const struct event *marker = event_at(events, i);

		if (marker->kind != EVENT_MARKER || marker->is_idle || marker->is_outside ||
		    node_kind(events->automaton, marker->nodes.first) != SYNTAX_TEST ||
		    marker->nodes.last == marker->nodes.first ||
		    !chain_try(events, marker->nodes.first + 1, block))
			continue;
		while (++i < span.first + span.count - 1)
			event_at(events, i)->is_idle = true;
		return;
	}
}

void chain_branches_note(struct events *events)
{
	array_each (uint32_t, block, events->blocks) {
		const struct event *branch = block_branch(events, *block);

		if (!branch || branch->nodes.first == MAP_NONE || branch->cases || branch->chain ||
		    branch->in_helper)
			continue;

		struct node_range range =
			branch->compared.first == MAP_NONE ? branch->nodes : branch->compared;

		for (uint32_t node = range.first;
		     node <= range.last && !chain_try(events, node, *block);)
			node++;
		if (!branch->chain)
			marked_chains_try(events, *block);
	}
}
