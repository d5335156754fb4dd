#include "preprocess/lines/switch_cases.h"

#include "preprocess/code/decision_tree.h"
#include "preprocess/lines/case_samples.h"
#include "preprocess/lines/costs.h"

/* Compilers make no table for three labels or fewer, each of which gives three samples. */
#define MIN_TABLE_SAMPLES 9

/* The edges that the samples take from one origin. */
struct dispatch {
	const struct events *events;
	uint32_t node; /* that has the outcomes */
	const GArray *samples;
	struct value_range labels; /* from the least to the greatest */
	bool has_holes;		   /* some value between those has no label */
	bool is_partial;	   /* earlier tests may have kept some values from the root */
	GHashTable *by_edge;	   /* to an enum case_use for each outcome */
	GHashTable *tree;	   /* the blocks whose edges all values were followed through */
};

static uint32_t outcome_count(const struct dispatch *dispatch)
{
	return node_at(dispatch->events->automaton, dispatch->node)->outcomes.count;
}

static uint8_t *edge_uses(const struct dispatch *dispatch, uint32_t edge)
{
	return g_hash_table_lookup(dispatch->by_edge, GUINT_TO_POINTER(edge));
}

static bool edge_has_use(const struct dispatch *dispatch, uint32_t edge, enum case_use use)
{
	return edge_uses(dispatch, edge) &&
	       memchr(edge_uses(dispatch, edge), use, outcome_count(dispatch));
}

static void sample_note(struct dispatch *dispatch, const GArray *edges,
			const struct case_sample *sample)
{
	array_each (uint32_t, edge, edges) {
		if (!edge_uses(dispatch, *edge))
			g_hash_table_insert(dispatch->by_edge, GUINT_TO_POINTER(*edge),
					    g_new0(uint8_t, outcome_count(dispatch)));
		edge_uses(dispatch, *edge)[sample->outcome] =
			sample->is_default ? CASE_MAY_TAKE : CASE_TAKES;
	}
}

static bool tree_has(const struct dispatch *dispatch, uint32_t block)
{
	return g_hash_table_contains(dispatch->tree, GUINT_TO_POINTER(block));
}

/* Another way into a block could bring values that were not followed there. */
static void tree_grow(struct dispatch *dispatch, uint32_t block, GHashTable *undecided)
{
	const struct observed_code *code = dispatch->events->automaton->code;

	if (tree_has(dispatch, block) || g_hash_table_contains(undecided, GUINT_TO_POINTER(block)))
		return;
	g_hash_table_add(dispatch->tree, GUINT_TO_POINTER(block));
	span_each (edge, observed_block(code, block)->edges) {
		uint32_t target = edge_target(code, edge);
		bool is_closed = edge_uses(dispatch, edge) &&
				 !(observed_block(code, target)->flags & BLOCK_OPEN_IN);

		span_each (i, code->flow.previous[target])
			is_closed &= tree_has(dispatch, code->flow.neighbours[i]);
		if (is_closed)
			tree_grow(dispatch, target, undecided);
	}
}

/* False if a label's value is beyond the end of a table. */
static bool dispatch_follow(struct dispatch *dispatch, const struct value_origin *origin,
			    uint32_t root)
{
	const struct observed_code *code = dispatch->events->automaton->code;
	g_autoptr(GHashTable) undecided = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) edges = array_new(uint32_t);

	array_each (const struct case_sample, sample, dispatch->samples) {
		uint32_t last =
			decision_tree_follow(code->graph, observed_code_lifted(code), origin,
					     sample->value, g_array_set_size(edges, 0));

		if (last == MAP_NONE && !sample->is_default)
			return false;
		if (last != MAP_NONE &&
		    (!edges->len ||
		     code->flow.order[last] >
			     code->flow.order[edge_source(
				     code, g_array_index(edges, uint32_t, edges->len - 1))]))
			g_hash_table_add(undecided, GUINT_TO_POINTER(last));
		sample_note(dispatch, edges, sample);
	}
	tree_grow(dispatch, root, undecided);
	return tree_has(dispatch, root);
}

static bool branch_is_of_switch(const struct dispatch *dispatch, const struct event *branch)
{
	uint32_t heading = node_at(dispatch->events->automaton, dispatch->node)->decides_for;

	return branch && (node_range_holds(branch->nodes, heading) ||
			  node_range_holds(branch->compared, heading));
}

/* Whether a value with no label gets to the edge's target by another edge too. */
static bool default_has_other_edge(const struct dispatch *dispatch, uint32_t edge)
{
	const struct observed_code *code = dispatch->events->automaton->code;

	span_each (i, code->graph->code[edge_target(code, edge)].in_edges)
		if (code->graph->in_edges[i] != edge &&
		    edge_has_use(dispatch, code->graph->in_edges[i], CASE_MAY_TAKE))
			return true;
	return false;
}

/* CONDITION_EQUAL or its opposite, if the block's branch compares with one number; else 0. */
static uint8_t branch_equality(const struct observed_code *code, uint32_t block)
{
	const struct operation *first =
		&observed_code_lifted(code)
			 ->operations[code->graph->code[block].instructions.first];
	const struct operation *at = first + code->graph->code[block].instructions.count - 1;
	uint8_t condition = at->condition;

	while (at > first && !at->flags_set)
		at--;
	/* A mask tests for several at once. */
	if (at->kind == OPERATION_AND && !operation_has_same_inputs(at))
		return 0;
	return condition / 2 == CONDITION_EQUAL / 2 ? condition : 0;
}

/*
 * Whether a branch tests for the labels and nothing else. It does not if the origin holds another
 * value than the switch's, as when the compiler has folded an addition into the labels.
 */
static bool branch_fits_labels(const struct dispatch *dispatch, uint32_t block)
{
	const struct observed_code *code = dispatch->events->automaton->code;
	const struct map_block *row = observed_block(code, block);
	uint8_t condition = branch_equality(code, block);
	uint32_t unlabelled = 0;

	span_each (edge, row->edges) {
		bool is_taken = map_edge(code->graph->map, edge)->kind == EDGE_JUMP;

		/* A table may be guarded by a test that earlier ones have made needless. */
		if (edge_has_use(dispatch, edge, CASE_TAKES) ||
		    (!edge_uses(dispatch, edge) && row->end == END_BRANCHES && !condition))
			continue;
		if (!edge_uses(dispatch, edge) || ++unlabelled > 1 ||
		    condition == CONDITION_EQUAL + !is_taken ||
		    (row->end == END_SWITCHES && !dispatch->has_holes &&
		     !default_has_other_edge(dispatch, edge)))
			return false;
	}
	return true;
}

static bool dispatch_fits_labels(const struct dispatch *dispatch)
{
	const struct events *events = dispatch->events;

	array_each (uint32_t, block, events->blocks)
		if (tree_has(dispatch, *block) &&
		    branch_is_of_switch(dispatch, block_branch(events, *block)) &&
		    !branch_fits_labels(dispatch, *block))
			return false;
	return true;
}

/* Whether the code goes on to compare the value after the edge, as far as is known. */
static bool edge_leads_to_test(const struct dispatch *dispatch, uint32_t edge)
{
	const struct events *events = dispatch->events;
	const struct observed_code *code = events->automaton->code;
	uint32_t block = block_follow_jumps(code, edge_target(code, edge));
	const struct event *branch = events->covers[block] ? block_branch(events, block) : NULL;

	return branch && (branch_is_of_switch(dispatch, branch) || tree_has(dispatch, block) ||
			  branch->nodes.first == MAP_NONE);
}

/* The first statement of the switch's function that the code after the edge shows, or MAP_NONE. */
static uint32_t edge_shown_node(const struct dispatch *dispatch, uint32_t edge)
{
	const struct automaton *automaton = dispatch->events->automaton;
	uint32_t instance = node_at(automaton, dispatch->node)->instance;

	span_each (i, dispatch->events->of_block[edge_target(automaton->code, edge)]) {
		const struct event *event = event_at(dispatch->events, i);
		uint32_t node = event->is_idle ? MAP_NONE : event->nodes.first;

		while (node != MAP_NONE && node_at(automaton, node)->instance != instance)
			node = instance_at(automaton, node_at(automaton, node)->instance)->caller;
		if (node != MAP_NONE)
			return node;
	}
	return MAP_NONE;
}

/* 1 if the code after the edge is of an arm whose value takes it, -1 if of another, else 0. */
static int edge_vote(const struct dispatch *dispatch, uint32_t edge)
{
	const struct automaton *automaton = dispatch->events->automaton;
	const struct automaton_node *own = node_at(automaton, dispatch->node);
	uint32_t shown = edge_uses(dispatch, edge) && !edge_leads_to_test(dispatch, edge)
				 ? edge_shown_node(dispatch, edge)
				 : MAP_NONE;
	int vote = 0;

	for (uint32_t i = 0; shown != MAP_NONE && i < own->outcomes.count; i++)
		if (outcome_arm(automaton, own->outcomes.first + i) == node_at(automaton, shown) &&
		    vote <= 0)
			vote = edge_uses(dispatch, edge)[i] == CASE_AVOIDS ? -1 : 1;
	return vote;
}

/* Arms that share code differ from the line table now and then, and a wrong origin always. */
static bool dispatch_fits_lines(const struct dispatch *dispatch)
{
	int votes = 0;

	array_each (uint32_t, block, dispatch->events->blocks)
		if (tree_has(dispatch, *block) && block_branch(dispatch->events, *block))
			span_each (
				edge,
				observed_block(dispatch->events->automaton->code, *block)->edges) {
				int vote = edge_vote(dispatch, edge);

				votes += vote < 0 ? 2 * vote : vote;
			}
	return votes >= 0;
}

/* Fills in the edge's row of a struct case_edges. */
static void edge_describe(const struct dispatch *dispatch, uint32_t edge, uint8_t *uses)
{
	uint32_t count = outcome_count(dispatch), taking = 0;
	const uint8_t *found = edge_uses(dispatch, edge);
	bool is_last = found && !edge_leads_to_test(dispatch, edge);
	/* A label that cannot occur here goes wherever the values with no label do. */
	bool is_sure =
		is_last && !dispatch->is_partial && !edge_has_use(dispatch, edge, CASE_MAY_TAKE);

	for (uint32_t i = 0; i < count; i++) {
		uses[i] =
			found ? MIN(found[i], is_sure ? CASE_TAKES : CASE_MAY_TAKE) : CASE_MAY_TAKE;
		taking += uses[i] != CASE_AVOIDS;
	}
	uses[count] = is_last && (is_sure || taking == 1) ? CASE_AVOIDS : CASE_MAY_TAKE;
}

static void dispatch_publish(const struct dispatch *dispatch, struct events *events, uint32_t block)
{
	struct automaton *automaton = events->automaton;
	struct map_span edges = observed_block(automaton->code, block)->edges;
	struct event *branch = (struct event *)block_branch(events, block);
	size_t row = outcome_count(dispatch) + 1;

	if (!branch || branch->cases)
		return;
	branch->cases = g_malloc(sizeof(*branch->cases) + edges.count * row);
	branch->cases->node = dispatch->node;
	g_ptr_array_add(events->owned, branch->cases);
	span_each (edge, edges)
		edge_describe(dispatch, edge, branch->cases->uses + (edge - edges.first) * row);
	/* A jump through a table may have no row. */
	if (branch->nodes.first == MAP_NONE && !branch->is_outside &&
	    observed_block(automaton->code, block)->end == END_SWITCHES)
		branch->nodes =
			(struct node_range){ node_at(automaton, dispatch->node)->decides_for,
					     dispatch->node };
	if (branch_is_of_switch(dispatch, branch)) {
		branch->ignore_cost = COST_IGNORE_CALL;
		branch->stray_cost = COST_IGNORE_BRANCH;
	}
}

static bool origin_try(struct events *events, struct dispatch dispatch,
		       const struct value_origin *origin, uint32_t root)
{
	g_autoptr(GHashTable) by_edge = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) tree = g_hash_table_new(NULL, NULL);

	dispatch.by_edge = by_edge;
	dispatch.tree = tree;
	if (!dispatch_follow(&dispatch, origin, root) || !dispatch_fits_labels(&dispatch) ||
	    !dispatch_fits_lines(&dispatch))
		return false;
	array_each (uint32_t, block, events->blocks)
		if (tree_has(&dispatch, *block))
			dispatch_publish(&dispatch, events, *block);
	return true;
}

/* Whether it is the bounds check of a table that spans the labels, so that it holds the index. */
static bool origin_is_index(const struct dispatch *dispatch, const struct value_origin *origin,
			    uint8_t shift)
{
	const struct operation *check = &observed_code_lifted(dispatch->events->automaton->code)
						 ->operations[origin->instruction];

	return check->kind == OPERATION_SUBTRACT && check->from.kind == OPERAND_NUMBER &&
	       dispatch->samples->len > MIN_TABLE_SAMPLES &&
	       (uint64_t)check->from.number ==
		       ((uint64_t)dispatch->labels.high - dispatch->labels.low) >> shift;
}

static bool root_try(struct events *events, const struct dispatch *dispatch, uint32_t root)
{
	const struct observed_code *code = events->automaton->code;
	g_autoptr(GArray) origins =
		decision_tree_origins(code->graph, observed_code_lifted(code)->operations,
				      block_last_instruction(code, root));
	const struct value_origin *compared = (const struct value_origin *)origins->data;

	uint8_t shift = origins->len && origin_is_index(dispatch, compared, 0)
				? 0
				: case_samples_shared_bits(dispatch->samples);

	/* The least label may have been subtracted in an earlier block, or by other arithmetic. */
	if (origins->len && origin_is_index(dispatch, compared, shift))
		array_add(struct value_origin, origins, .instruction = compared->instruction,
			  .operand = compared->operand, .is_index = true,
			  .subtracted = dispatch->labels.low, .shifted = shift);
	for (uint32_t i = origins->len; i-- > 0;)
		if (origin_try(events, *dispatch, &g_array_index(origins, struct value_origin, i),
			       root))
			return true;
	return false;
}

static void dispatch_find_bounds(struct dispatch *dispatch)
{
	dispatch->labels = (struct value_range){ .low = INT64_MAX, .high = INT64_MIN };
	array_each (const struct case_sample, sample, dispatch->samples)
		if (!sample->is_default) {
			dispatch->labels.low = MIN(dispatch->labels.low, sample->value);
			dispatch->labels.high = MAX(dispatch->labels.high, sample->value);
		}
	array_each (const struct case_sample, sample, dispatch->samples)
		dispatch->has_holes |= sample->is_default && sample->value > dispatch->labels.low &&
				       sample->value < dispatch->labels.high;
}

/* The nearest branch that dominates the block, or NULL. */
static const struct event *branch_above(const struct events *events, uint32_t block)
{
	const struct observed_code *code = events->automaton->code;

	while ((block = code->flow.dominator[block]) < code->block_count)
		if (block_branch(events, block))
			return block_branch(events, block);
	return NULL;
}

static void switch_note(struct events *events, uint32_t index)
{
	struct automaton_node *node = node_at(events->automaton, index);
	g_autoptr(GArray) samples = case_samples_choose(events->automaton, node);
	struct dispatch dispatch = { .events = events, .node = index, .samples = samples };
	bool is_complete = true;

	if (!samples || !observed_code_lifted(events->automaton->code))
		return;
	dispatch_find_bounds(&dispatch);
	array_each (uint32_t, block, events->blocks) {
		const struct event *branch = block_branch(events, *block);

		if (!branch_is_of_switch(&dispatch, branch) || branch->cases)
			continue;
		dispatch.is_partial = branch_is_of_switch(&dispatch, branch_above(events, *block));
		is_complete &= root_try(events, &dispatch, *block);
	}
	node->has_known_cases = is_complete;
}

void switch_cases_note(struct events *events)
{
	const struct automaton *automaton = events->automaton;

	for (uint32_t i = 0; i < automaton->nodes->len; i++) {
		const struct automaton_node *node = node_at(automaton, i);
		const struct automaton_node *heading = node_at(automaton, node->decides_for);

		if (node->outcomes.count > 1 && heading->syntax->kind == SYNTAX_SWITCH &&
		    heading->evidence & HAS_BRANCH)
			switch_note(events, i);
	}
}
