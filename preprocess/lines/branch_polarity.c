#include "preprocess/lines/branch_polarity.h"

#include "preprocess/lines/comparisons.h"

/* The position of the block's edge that is taken when the comparison holds, or MAP_NONE. */
static uint32_t true_edge_find(const struct observed_code *code, uint32_t block,
			       const struct value_origin *origin,
			       const struct comparison *comparison)
{
	g_autoptr(GArray) edges = array_new(uint32_t);
	struct map_span own = observed_block(code, block)->edges;
	uint32_t found = MAP_NONE;

	for (int order = -1; order <= 1; order++) {
		uint32_t way = MAP_NONE;

		decision_tree_follow(code->graph, observed_code_lifted(code), origin,
				     (int64_t)((uint64_t)comparison->number + order),
				     g_array_set_size(edges, 0));
		array_each (uint32_t, edge, edges)
			if (*edge - own.first < own.count && way == MAP_NONE)
				way = (*edge - own.first) ^
				      !comparison_holds(&comparison->text, order);
		if (way == MAP_NONE || (found != MAP_NONE && way != found))
			return MAP_NONE;
		found = way;
	}
	return found;
}

static void mask_branch_note(const struct events *events, struct event *branch, uint32_t index,
			     const struct comparison *comparison)
{
	const struct observed_code *code = events->automaton->code;
	const struct operation *operations = observed_code_lifted(code)->operations;
	uint32_t last = block_last_instruction(code, branch->block),
		 test = flags_setter_find(code->graph, operations, last);
	bool jumps_at_zero = operations[last].condition == CONDITION_EQUAL;
	bool first_jumps =
		map_edge(code->graph->map, observed_block(code, branch->block)->edges.first)
			->kind == EDGE_JUMP;

	if (test != MAP_NONE && !operations[last].has_own_test &&
	    (operations[last].condition & ~1) == CONDITION_EQUAL &&
	    operation_tests_mask(events->automaton, &operations[test],
				 node_at(events->automaton, index), comparison))
		branch->polarity = (struct polarity){
			.node = index,
			.true_edge = first_jumps !=
				     (jumps_at_zero == comparison_holds(&comparison->text, 0))
		};
}

static void branch_note(const struct events *events, struct event *branch, uint32_t index)
{
	const struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	const struct automaton_node *node = node_at(automaton, index);
	struct comparison comparison;

	if (node->syntax->kind != SYNTAX_CONDITION || node->outcomes.count != 2 ||
	    node->evidence & IS_MERGED || !observed_code_lifted(code))
		return;

	comparison_read(automaton, node, &comparison);
	if (comparison.mask.count)
		mask_branch_note(events, branch, index, &comparison);
	if (!comparison.has_number || comparison.mask.count ||
	    setter_only_masks(code, block_last_instruction(code, branch->block), &comparison))
		return;

	g_autoptr(GArray) origins =
		decision_tree_origins(code->graph, observed_code_lifted(code)->operations,
				      block_last_instruction(automaton->code, branch->block));

	array_each (struct value_origin, origin, origins) {
		uint32_t edge = origin_is_subject(events, origin, node, &comparison)
					? true_edge_find(code, branch->block, origin, &comparison)
					: MAP_NONE;

		if (edge != MAP_NONE) {
			branch->polarity =
				(struct polarity){ .node = index,
						   .true_edge = edge,
						   .tests_result =
							   comparison.subject == SUBJECT_RESULT &&
							   origin_call(events, origin) };
			return;
		}
	}
}

/*
 * GCC may give the branch on a call's result the place of a later test that it has combined with
 * that one, and put the later one's markers before it.
 */
static void branch_relocate(struct events *events, struct event *branch, const struct event *call)
{
	struct automaton *automaton = events->automaton;
	struct automaton_node *node = node_at(automaton, call->nodes.first);
	struct comparison comparison;

	if (call->nodes.first != call->nodes.last || node->syntax->kind != SYNTAX_CONDITION ||
	    node_at(automaton, branch->nodes.first)->instance != node->instance ||
	    node_test(automaton, branch->nodes.first) <= call->nodes.first ||
	    !comparison_read(automaton, node, &comparison) ||
	    comparison.subject != SUBJECT_RESULT || !observed_code_lifted(automaton->code))
		return;

	g_autoptr(GArray) origins = decision_tree_origins(
		automaton->code->graph, observed_code_lifted(automaton->code)->operations,
		block_last_instruction(automaton->code, branch->block));

	if (!origins->len || origin_call(events, &g_array_index(origins, struct value_origin,
								origins->len - 1)) != call)
		return;
	span_each (i, events->of_block[branch->block])
		event_at(events, i)->is_idle |= event_at(events, i) != branch;
	branch->nodes = branch->compared = call->nodes;
	node->evidence |= HAS_BRANCH | HAS_OWN_BRANCH;
}

/* The branch of tests that the compiler merged has no place, and still shows what kind they are. */
static bool zero_test_note(const struct events *events, struct event *branch)
{
	const struct observed_code *code = events->automaton->code;
	const struct comparison nonzero = { .has_number = true };

	if (!observed_code_lifted(code))
		return false;

	g_autoptr(GArray) origins =
		decision_tree_origins(code->graph, observed_code_lifted(code)->operations,
				      block_last_instruction(code, branch->block));

	array_each (struct value_origin, origin, origins) {
		const struct event *call = origin_call(events, origin);
		bool is_result = call && !call->in_helper && !call->is_outside;
		uint32_t edge = is_result || origin_is_member(events, origin)
					? true_edge_find(code, branch->block, origin, &nonzero)
					: MAP_NONE;

		if (edge != MAP_NONE) {
			branch->polarity =
				(struct polarity){ .true_edge = edge,
						   .tests = is_result ? ZERO_TEST_OF_RESULT
								      : ZERO_TEST_OF_MEMBER,
						   .callee = is_result ? call->callee : NULL };
			return true;
		}
	}
	return false;
}

static void node_note_zero_test(const struct automaton *automaton, struct automaton_node *node)
{
	struct comparison comparison;

	if (node->syntax->kind != SYNTAX_CONDITION || node->evidence & IS_MERGED ||
	    !comparison_read(automaton, node, &comparison) || !comparison.has_number ||
	    comparison.number || comparison.mask.count ||
	    comparison.text.relation > COMPARISON_NOT_EQUAL)
		return;
	node->tests = comparison.subject == SUBJECT_RESULT   ? ZERO_TEST_OF_RESULT
		      : comparison.subject == SUBJECT_MEMBER ? ZERO_TEST_OF_MEMBER
							     : ZERO_TEST_NONE;
	node->tested_call = comparison.call;
	node->is_true_at_zero = comparison_holds(&comparison.text, 0);
}

void branch_polarity_note(struct events *events)
{
	struct automaton *automaton = events->automaton;
	bool has_zero_tests = false;

	array_each (struct event, event, events->list) {
		if (event->kind != EVENT_BRANCH)
			continue;

		const struct event *call = block_call_before(events, event->block);

		if (call && call->nodes.first != MAP_NONE && event->nodes.first != MAP_NONE &&
		    instance_at(automaton, 0)->has_markers)
			branch_relocate(events, event, call);

		struct node_range range =
			event->compared.first == MAP_NONE ? event->nodes : event->compared;

		if (event->in_helper || event->is_check ||
		    observed_block(automaton->code, event->block)->edges.count != 2)
			continue;
		if (range.first == MAP_NONE)
			has_zero_tests |= !event->stray_cost && zero_test_note(events, event);
		else if (range.first == range.last)
			branch_note(events, event, range.first);
	}
	for (uint32_t i = 0; has_zero_tests && i < automaton->nodes->len; i++)
		node_note_zero_test(automaton, node_at(automaton, i));
}

uint32_t branch_true_edge(const struct automaton *automaton, const struct event *branch,
			  uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);
	const struct polarity *polarity = &branch->polarity;

	if (polarity->node == index)
		return polarity->true_edge;
	if (!polarity->tests || polarity->tests != node->tests ||
	    (node->tested_call &&
	     !call_is_subject(automaton, polarity->callee, node, node->tested_call)))
		return MAP_NONE;
	return polarity->true_edge ^ node->is_true_at_zero;
}
