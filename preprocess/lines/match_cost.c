#include "preprocess/lines/match_cost.h"

#include "preprocess/lines/branch_polarity.h"
#include "preprocess/lines/costs.h"
#include "preprocess/lines/return_values.h"

uint32_t cost_to_go_search(const struct cost_to_go *cost_to_go, uint32_t state)
{
	uint32_t low = 0, high = cost_to_go->count;

	if (!high || state < cost_to_go->listed[0].state ||
	    state > cost_to_go->listed[high - 1].state)
		return cost_to_go->rest;

	/* The states rise, mostly one by one, so the distances from both ends leave few places. */
	low = high - 1 - MIN(high - 1, cost_to_go->listed[high - 1].state - state);
	high = MIN(high, state - cost_to_go->listed[0].state + 1);
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (cost_to_go->listed[middle].state == state)
			return cost_to_go->listed[middle].cost;
		if (cost_to_go->listed[middle].state < state)
			low = middle + 1;
		else
			high = middle;
	}
	return cost_to_go->rest;
}

/* Compilers merge statements with the same text, and keep the lines of one. */
static uint32_t identical_text_cost(const struct automaton *automaton, const struct event *event,
				    const struct automaton_node *node, uint16_t own_evidence)
{
	if (event->nodes.first == MAP_NONE)
		return COST_IMPOSSIBLE;

	const struct automaton_node *named = node_at(automaton, event->nodes.first);

	if (node_graph(automaton, named) != node_graph(automaton, node))
		return named->syntax->text_hash == node->syntax->text_hash &&
				       !(node->evidence & HAS_EVIDENCE)
			       ? COST_NEARBY
			       : COST_IMPOSSIBLE;
	/* Assignments to one place share their store, and each only picks its value. */
	if (event->stores && named->syntax->text_hash != node->syntax->text_hash &&
	    nodes_assign_same(automaton, node, named))
		return node->evidence & HAS_CODE ? COST_MISPLACED : COST_NEARBY;
	/* Two uses of a macro may come to the same code, whatever their arguments. */
	if (named->syntax->text_hash != node->syntax->text_hash)
		return node->has_macro && named->has_macro && !(node->evidence & HAS_EVIDENCE) &&
				       node->syntax->kind == named->syntax->kind &&
				       nodes_call_same_name(automaton, node, named)
			       ? COST_NEARBY
			       : COST_IMPOSSIBLE;
	if (!(node->evidence & own_evidence))
		return 0;
	return event->kind == EVENT_CODE && block_is_join(automaton->code, event->block)
		       ? COST_NEARBY
		       : COST_MISPLACED;
}

/* They merge the calls of one function too, whatever the arguments. */
static uint32_t merged_call_cost(const struct automaton *automaton, const struct event *event,
				 const struct automaton_node *node)
{
	bool is_located = event->nodes.first != MAP_NONE;

	if (event->ignore_cost == COST_IGNORE_LATE && is_located)
		return COST_IMPOSSIBLE;
	if (node_find_call(automaton, node, event->callee, NULL))
		return !is_located ? 0 : node->has_unseen_call ? COST_NEARBY : COST_MISPLACED;
	if (is_located &&
	    nodes_call_same_name(automaton, node, node_at(automaton, event->nodes.first)))
		return node->evidence & HAS_CALL ? COST_MISPLACED : COST_NEARBY;
	/* In C++ the text need not name the call, as with an `operator=`. */
	if (is_located &&
	    nodes_assign_same(automaton, node, node_at(automaton, event->nodes.first)) &&
	    !node_at(automaton, event->nodes.first)->has_unseen_call && event->callee &&
	    !node_find_call(automaton, node_at(automaton, event->nodes.first), event->callee, NULL))
		return COST_NEARBY;
	if (!node->has_unseen_call ||
	    (node->evidence & HAS_CALL && (is_located || !node->has_macro)))
		return COST_IMPOSSIBLE;
	return is_located ? COST_MISPLACED : COST_NEARBY;
}

static uint32_t marker_match(const struct automaton *automaton, const struct event *event,
			     uint32_t state, uint32_t *next)
{
	uint32_t index = state_at(automaton, state)->node;
	const struct automaton_node *node = node_at(automaton, index);
	uint32_t cost = index == event->nodes.first
				? 0
				: identical_text_cost(automaton, event, node, HAS_MARKER);

	if (state_at(automaton, state)->role == STATE_BETWEEN) {
		*next = state + 1;
		return cost;
	}
	if (node_range_holds(event->nodes, index))
		cost = 0;
	/* Each statement of a macro, and each name of a declaration, has a marker. */
	return cost + (node->has_macro ? 0 : COST_REPEATED_MARKER);
}

static uint32_t call_match(const struct automaton *automaton, const struct event *event,
			   uint32_t state, uint32_t *next)
{
	uint32_t index = state_at(automaton, state)->node;
	const struct automaton_node *node = node_at(automaton, index);
	bool is_key = node->key_call && event->callee && g_str_equal(node->key_call, event->callee);
	uint32_t cost = node_range_holds(event->nodes, index)
				? 0
				: MIN(identical_text_cost(automaton, event, node, HAS_CALL),
				      merged_call_cost(automaton, event, node));

	if (state + 1 == node->after_code && (is_key || !node->key_call))
		*next = state + 1;
	return cost + (is_key && *next == state ? COST_REPEATED : 0);
}

bool event_may_match_other(const struct automaton *automaton, const struct event *event,
			   const struct automaton_node *node)
{
	if (event->kind == EVENT_CALL || event->stores || event->is_outside || node->has_macro ||
	    (event->kind == EVENT_BRANCH && (node->outcomes.count || node->evidence & IS_MERGED)))
		return true;
	return event->nodes.first != MAP_NONE &&
	       node_at(automaton, event->nodes.first)->syntax->text_hash == node->syntax->text_hash;
}

uint32_t event_match(const struct automaton *automaton, const struct event *event, uint32_t state,
		     uint32_t *next)
{
	const struct automaton_state *at = state_at(automaton, state);

	*next = state;
	if (event->is_outside)
		return state == automaton->end ? 0 : COST_IMPOSSIBLE;
	if (event->is_error_code)
		return at->node != MAP_NONE &&
				       node_at(automaton, at->node)->error_code == event->result &&
				       state == node_at(automaton, at->node)->last
			       ? 0
			       : COST_IMPOSSIBLE;
	if (event->kind == EVENT_RESULT)
		return at->node != MAP_NONE && state_may_return(automaton, state, event->result)
			       ? 0
			       : COST_IMPOSSIBLE;
	if (at->node == MAP_NONE || at->role > STATE_INSIDE)
		return COST_IMPOSSIBLE;

	const struct automaton_node *node = node_at(automaton, at->node);

	if (event->kind == EVENT_MARKER)
		return marker_match(automaton, event, state, next);
	if (event->kind == EVENT_HANDOVER) {
		*next = node_at(automaton, event->nodes.last)->before;
		return node_range_holds(event->nodes, at->node) && at->role == STATE_BETWEEN &&
				       at[1].cost == COST_SKIP_OTHER_PART
			       ? 0
			       : COST_IMPOSSIBLE;
	}
	if (at->role == STATE_BETWEEN)
		return COST_IMPOSSIBLE;
	if (event->kind == EVENT_CALL)
		return call_match(automaton, event, state, next);
	if (state + 1 == node->after_code && at[1].cost <= COST_SKIP_CODE)
		*next = state + 1;
	return node_range_holds(event->nodes, at->node)
		       ? 0
		       : identical_text_cost(automaton, event, node, HAS_CODE);
}

uint32_t branch_stay_cost(const struct cost_to_go *ahead, uint32_t count, uint32_t state)
{
	uint32_t worst = 0;

	for (uint32_t i = 0; i < count && worst < COST_DISAGREE; i++)
		worst = MAX(worst, cost_to_go_of(&ahead[i], state));
	return worst;
}

/* The cost for the branch to be in the node, by where the line table puts it. */
static uint32_t branch_place_cost(const struct automaton *automaton, const struct event *event,
				  uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);
	bool is_compared = node_range_holds(event->compared, index);

	if (node->evidence & IS_MERGED && event->nodes.first != MAP_NONE &&
	    nodes_share_branches(automaton, index, event->nodes.first))
		return 0;
	if (!node_range_holds(event->nodes, index)) {
		uint32_t identical = identical_text_cost(automaton, event, node, HAS_BRANCH);

		/* Clang may give the branch of a macro the place of the test around it. */
		if (node->has_macro && !event->chain && !(node->evidence & HAS_BRANCH) &&
		    node->syntax->guard != MAP_NONE && event->nodes.first != MAP_NONE &&
		    node_test(automaton, event->nodes.first) ==
			    instance_at(automaton, node->instance)->first_node +
				    node->syntax->guard &&
		    !node->outcomes.count)
			return MIN(identical, COST_NEARBY);
		if (!is_compared || !node->outcomes.count)
			return identical;
		return event->nodes.first != MAP_NONE &&
				       node_is_decision(node_at(automaton, event->nodes.last))
			       ? COST_NEARBY
			       : 0;
	}
	if (node->syntax->kind == SYNTAX_TEST || node->syntax->kind == SYNTAX_LOOP)
		return event->nodes.first == event->nodes.last ? 0 : COST_IMPOSSIBLE;
	return node_range_holds(event->nodes, event->compared.first) && !is_compared
		       ? COST_OTHER_OPERAND
		       : 0;
}

/* Whether the branch is known to test the result of the one function that the condition calls. */
static bool branch_tests_call_of(const struct event *event, const struct automaton_node *node)
{
	return event->polarity.node && node_range_holds(event->nodes, event->polarity.node) &&
	       node->syntax->kind == SYNTAX_CONDITION && node->first_child == MAP_NONE &&
	       (node->key_call ? !node->has_macro
			       : event->polarity.tests_result && node->syntax->calls.count == 1);
}

/* The cost of a branch after which a decision is still open. A plain comparison needs only one. */
static uint32_t undecided_cost(const struct event *event, const struct automaton_node *node)
{
	return (node->needs_one_branch || branch_tests_call_of(event, node)) &&
			       !(node->evidence & IS_MERGED) && !event->in_helper &&
			       !event->has_dead_end && !event->is_chained
		       ? COST_REPEATED
		       : 0;
}

/* The position of the edge that the node's first outcome takes, or MAP_NONE if it is not known. */
static uint32_t first_outcome_edge(const struct automaton *automaton, const struct event *event,
				   uint32_t index)
{
	uint8_t role = state_at(automaton, node_at(automaton, index)->outcomes.first)->role;
	uint32_t edge =
		role == STATE_OUTCOME ? MAP_NONE : branch_true_edge(automaton, event, index);

	return edge == MAP_NONE ? edge : edge ^ (role != STATE_TRUE);
}

/* The two ways of one branch cannot have the same outcome. */
static uint32_t pair_match(const struct automaton_node *node, uint32_t first_edge,
			   const struct cost_to_go *ahead, uint32_t open_cost, GArray *ways)
{
	const uint32_t states[] = { node->outcomes.first, node->outcomes.first + 1, node->last };
	uint32_t costs[2][3], least_sum = UINT32_MAX, least = COST_IMPOSSIBLE;

	for (uint32_t edge = 0; edge < 2; edge++)
		for (uint32_t i = 0; i < 3; i++)
			costs[edge][i] =
				cost_to_go_of(&ahead[edge], states[i]) +
				(i < 2 && (first_edge ^ i) == !edge ? COST_OTHER_POLARITY : 0);
	for (int record = false; record <= (ways != NULL); record++)
		for (int a = 0; a < 3; a++)
			for (int b = 0; b < 3; b++) {
				uint32_t extra = a == 2 || b == 2 ? open_cost : 0;
				uint32_t sum = costs[0][a] + costs[1][b] + extra;

				if (a == b && a != 2)
					continue;
				least = MIN(least, MAX(costs[0][a], costs[1][b]) + extra);
				least_sum = MIN(least_sum, sum);
				if (record && sum <= least_sum + COST_MARGIN) {
					array_add(struct way, ways, .edge = 0, .state = states[a]);
					array_add(struct way, ways, .edge = 1, .state = states[b]);
				}
			}
	return least;
}

/* Each edge of a switch leads to an arm, or to further tests. `cases` may be NULL. */
static uint32_t fan_match(const struct automaton_node *node, const struct case_edges *cases,
			  const struct cost_to_go *ahead, uint32_t count, GArray *ways)
{
	uint32_t worst = 0, choices = node->outcomes.count + 1;

	for (uint32_t edge = 0; edge < count; edge++) {
		uint32_t least = UINT32_MAX;

		for (int record = false; record <= (ways != NULL); record++)
			for (uint32_t i = 0; i < choices; i++) {
				uint32_t state = i < node->outcomes.count ? node->outcomes.first + i
									  : node->last;
				uint8_t use =
					cases ? cases->uses[edge * choices + i] : CASE_MAY_TAKE;
				uint32_t cost = cost_to_go_of(&ahead[edge], state) +
						(use == CASE_AVOIDS ? COST_OTHER_CASE : 0);

				least = MIN(least, cost);
				if (record &&
				    cost <= least + (use == CASE_TAKES ? COST_MARGIN_OF_CASE
								       : COST_MARGIN))
					array_add(struct way, ways, .edge = edge, .state = state);
			}
		worst = MAX(worst, least);
	}
	return worst;
}

/* Each edge stands for the ways through a chain of comparisons that the values which take it go. */
static uint32_t chain_match(const GArray *chain, const struct cost_to_go *ahead, uint32_t count,
			    GArray *ways)
{
	uint32_t worst = 0;

	for (uint32_t edge = 0; edge < count; edge++) {
		uint32_t least = UINT32_MAX;

		for (int record = false; record <= (ways != NULL); record++)
			array_each (const struct way, way, chain) {
				uint32_t cost = way->edge == edge
							? cost_to_go_of(&ahead[edge], way->state)
							: UINT32_MAX;

				least = MIN(least, cost);
				if (record && cost <= least + COST_MARGIN_OF_CHAIN)
					array_append(ways, way);
			}
		worst = MAX(worst, least);
	}
	return worst;
}

static uint32_t stay_match(uint32_t state, const struct cost_to_go *ahead, uint32_t count,
			   GArray *ways)
{
	for (uint32_t edge = 0; ways && edge < count; edge++)
		array_add(struct way, ways, .edge = edge, .state = state);
	return branch_stay_cost(ahead, count, state);
}

/* A test that has no branch of its own may have been merged into an earlier one, whose place the
 * branch bears. */
static uint32_t stray_cost(const struct automaton *automaton, const struct event *event,
			   const struct automaton_node *node)
{
	const struct automaton_node *decider = node_at(automaton, node->decides_for);
	const uint32_t *order = automaton->flow.order;

	if (state_at(automaton, node->outcomes.first)->is_ruled_out ||
	    state_at(automaton, node->outcomes.first + 1)->is_ruled_out)
		return COST_IMPOSSIBLE;

	if (event->stray_cost != COST_MISPLACED || event->is_outside ||
	    (node->evidence | decider->evidence) & HAS_BRANCH ||
	    decider->facts->traits & NODE_TESTS_LOOP ||
	    order[node_at(automaton, event->nodes.first)->before] > order[node->before])
		return event->stray_cost;
	return node_is_constant(automaton, decider) ? event->stray_cost : 0;
}

uint32_t branch_match(const struct automaton *automaton, const struct event *event, uint32_t state,
		      const struct cost_to_go *ahead, uint32_t count, GArray *ways)
{
	const struct automaton_state *at = state_at(automaton, state);

	if (event->is_outside && state == automaton->end)
		return stay_match(state, ahead, count, ways);
	if (at->node == MAP_NONE || (at->role != STATE_BEGUN && at->role != STATE_INSIDE))
		return COST_IMPOSSIBLE;

	const struct automaton_node *node = node_at(automaton, at->node);
	uint32_t cost = branch_place_cost(automaton, event, at->node);

	/* A branch of its own may be what skips a node's call. */
	if (state + 1 == node->after_code && !node->key_call && cost != COST_IMPOSSIBLE)
		state++;
	if (event->chain && at->node == event->nodes.first)
		return state == node->last ? chain_match(event->chain, ahead, count, ways)
					   : COST_IMPOSSIBLE;
	/* The branches of a merged test say nothing of its operands: only the code that follows
	 * does. */
	if (state != node->last || node->outcomes.count < 2 || event->is_check ||
	    (node->evidence & IS_MERGED && !cost))
		return cost == COST_IMPOSSIBLE ? cost
					       : cost + undecided_cost(event, node) +
							 stay_match(state, ahead, count, ways);
	cost = MIN(cost, stray_cost(automaton, event, node));
	if (cost == COST_IMPOSSIBLE)
		return cost;
	if (count == 2 && node->outcomes.count == 2 &&
	    node_at(automaton, node->decides_for)->syntax->kind != SYNTAX_SWITCH)
		return cost + pair_match(node, first_outcome_edge(automaton, event, at->node),
					 ahead, undecided_cost(event, node), ways);
	if (!node_range_holds(event->nodes, at->node) && count > 2 && node->outcomes.count == 2)
		cost += COST_MISPLACED;
	return cost +
	       fan_match(node, event->cases && event->cases->node == at->node ? event->cases : NULL,
			 ahead, count, ways);
}
