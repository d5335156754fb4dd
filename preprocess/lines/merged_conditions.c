#include "preprocess/lines/merged_conditions.h"

#include "preprocess/code/decision_tree.h"

static bool branch_is_chained(const struct events *events, const struct event *branch)
{
	const struct observed_code *code = events->automaton->code;

	span_each (edge, observed_block(code, branch->block)->edges) {
		uint32_t target = edge_target(code, edge);
		const struct event *next = events->covers[target] && target != branch->block
						   ? block_branch(events, target)
						   : NULL;

		if (next && next->nodes.first == branch->nodes.first &&
		    (next->compared.first == branch->compared.first ||
		     next->compared.first == MAP_NONE || branch->compared.first == MAP_NONE))
			return true;
	}
	return false;
}

/*
 * Each operand of && or || that the compiler left alone has a branch with a position of its own.
 * With fewer positions it has combined some, and may test them together or in another order.
 * Without columns, more branches than operands are as hard to share out.
 */
static void merged_operands_note(struct events *events)
{
	const struct automaton *automaton = events->automaton;
	g_autofree uint32_t *operands = g_new0(uint32_t, automaton->nodes->len);
	g_autofree uint32_t *positions = g_new0(uint32_t, automaton->nodes->len);
	g_autofree bool *chained = g_new0(bool, automaton->nodes->len);
	g_autofree bool *has_columns = g_new0(bool, automaton->nodes->len);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	array_each (struct event, event, events->list) {
		if (event->kind != EVENT_BRANCH || event->nodes.first == MAP_NONE ||
		    event->is_check)
			continue;

		const struct observation *branch =
			observation_at(automaton->code, event->observation);
		uint32_t test = node_test(automaton, event->nodes.first);
		size_t position = branch->place.column
					  ? branch->place.line * 256 + branch->place.column
					  : branch->address;

		event->is_chained = branch_is_chained(events, event);
		chained[test] |= event->is_chained && !event->in_helper;
		has_columns[test] = branch->place.column;
		positions[test] += g_hash_table_add(
			seen, GSIZE_TO_POINTER(position * automaton->nodes->len + test));
	}
	for (uint32_t i = 0; i < automaton->nodes->len; i++)
		if (node_kind(automaton, i) == SYNTAX_CONDITION &&
		    !node_is_constant(automaton, node_at(automaton, i)))
			operands[node_test(automaton, i)]++;
	for (uint32_t i = 0; i < automaton->nodes->len; i++) {
		uint32_t test = node_test(automaton, i);
		struct automaton_node *node = node_at(automaton, i);
		/* What has no macro and several branches in a row has taken on those of its
		 * neighbours. */
		bool has_surplus =
			chained[test] &&
			(has_columns[test]
				 ? !node->syntax->calls.count ||
					   (operands[test] > 1 && !node->has_unseen_call)
				 : operands[test] > 1 && positions[test] > operands[test]);

		if (test != i &&
		    (has_surplus || (operands[test] > 1 && positions[test] < operands[test])))
			node->evidence |= IS_MERGED;
	}
}

/* Whether each test has a way to a statement with the same text as one of the other's. */
static bool tests_have_same_arm(const struct automaton *automaton, struct node_range a,
				struct node_range b)
{
	span_each (i, node_at(automaton, a.last)->outcomes)
		span_each (j, node_at(automaton, b.last)->outcomes) {
			const struct automaton_node *one = outcome_arm(automaton, i),
						    *other = outcome_arm(automaton, j);

			if (one && other && one->instance == other->instance &&
			    one->syntax->text_hash == other->syntax->text_hash)
				return true;
		}
	return false;
}

static void test_combine(struct automaton *automaton, struct node_range test, uint32_t with)
{
	node_at(automaton, test.first)->combined_with = with;
	for (uint32_t i = test.first + 1; i <= test.last; i++)
		if (node_kind(automaton, i) == SYNTAX_CONDITION)
			node_at(automaton, i)->evidence |= IS_MERGED;
}

static struct node_range test_range(const struct automaton *automaton, uint32_t test)
{
	const struct automaton_node *node = node_at(automaton, test);

	return (struct node_range){ test, instance_at(automaton, node->instance)->first_node +
						  node->facts->last_inner };
}

/*
 * GCC joins `if (a) goto out; if (b) goto out;` into one test with the second's line, and marks
 * both statements before it. Where it then branches twice, it may test either operand first.
 */
static void combined_tests_note(struct events *events, uint32_t block)
{
	struct automaton *automaton = events->automaton;
	const struct event *branch = block_branch(events, block);

	if (!branch || !branch->is_chained || branch->nodes.first == MAP_NONE)
		return;

	struct node_range last = test_range(automaton, node_test(automaton, branch->nodes.first));
	struct event *later = NULL;

	for (uint32_t i = events->of_block[block].count; i-- > 0;) {
		struct event *marker = event_at(events, events->of_block[block].first + i);

		if (marker->kind != EVENT_MARKER || marker->is_idle ||
		    marker->nodes.first == MAP_NONE)
			continue;

		struct node_range test = test_range(automaton, marker->nodes.first);

		if (later ? node_kind(automaton, test.first) != SYNTAX_TEST ||
				    range_has_branch(automaton, test) ||
				    node_is_constant(automaton, node_at(automaton, test.last)) ||
				    !tests_have_same_arm(automaton, test, last)
			  : test.first != last.first)
			return;
		if (later) {
			test_combine(automaton, test, last.first);
			test_combine(automaton, last, last.first);
			later->is_idle = true;
			node_at(automaton, later->nodes.first)->evidence &= ~HAS_MARKER;
		}
		later = marker;
	}
}

/* Whether the instruction before the block's branch is the `and` or `or` of two registers. */
static bool branch_tests_two_values(const struct observed_code *code, uint32_t block)
{
	struct map_span instructions = code->graph->code[block].instructions;

	if (instructions.count < 2 || !observed_code_lifted(code))
		return false;

	const struct operation *test =
		&observed_code_lifted(code)
			 ->operations[instructions.first + instructions.count - 2];

	return (test->kind == OPERATION_AND || test->kind == OPERATION_OR) &&
	       test->from.kind == OPERAND_REGISTER && !operation_has_same_inputs(test);
}

/* Where the flags of the block's branch are set. A select after that has no part in them. */
static uint64_t flags_setter_address(const struct observed_code *code, uint32_t block)
{
	uint32_t setter =
		observed_code_lifted(code)
			? flags_setter_find(code->graph, observed_code_lifted(code)->operations,
					    block_last_instruction(code, block))
			: MAP_NONE;

	return setter == MAP_NONE ? UINT64_MAX
				  : disassembly_at(code->graph->disassembly, setter)->address;
}

/* A branch on several flags that were kept as values decides more than a lone condition. */
static void combined_flags_note(struct events *events, uint32_t block)
{
	const struct event *branch = block_branch(events, block);
	uint32_t selects = 0;

	if (!branch || branch->nodes.first == MAP_NONE || branch->in_helper)
		return;

	uint64_t tested = flags_setter_address(events->automaton->code, block);

	span_each (i, events->of_block[block]) {
		const struct event *event = event_at(events, i);

		selects += event->is_select && !event->in_helper &&
			   observation_at(events->automaton->code, event->observation)->address <=
				   tested &&
			   (event->nodes.first == MAP_NONE ||
			    node_range_holds(branch->nodes, event->nodes.first));
	}
	if (selects == 1 && branch_tests_two_values(events->automaton->code, block))
		selects++;
	for (uint32_t i = branch->nodes.first; selects > 1 && i <= branch->nodes.last; i++)
		if (node_is_decision(node_at(events->automaton, i)) &&
		    node_kind(events->automaton, i) != SYNTAX_SWITCH)
			node_at(events->automaton, i)->evidence |= IS_MERGED;
}

static bool branchless_switch_follows(const struct automaton *automaton, uint32_t index)
{
	for (uint32_t i = index;
	     i < automaton->nodes->len &&
	     node_at(automaton, i)->instance == node_at(automaton, index)->instance;
	     i++)
		if (node_kind(automaton, i) == SYNTAX_SWITCH)
			return !(node_at(automaton, i)->evidence & HAS_BRANCH);
	return false;
}

/* An `if` and a switch on one value share a table, whose bounds check may have the place of the
 * `if`. */
static void table_guard_note(struct events *events, uint32_t block)
{
	const struct observed_code *code = events->automaton->code;
	const struct event *branch = block_branch(events, block);

	if (!branch || branch->in_helper || branch->nodes.first == MAP_NONE ||
	    node_kind(events->automaton, branch->nodes.last) != SYNTAX_CONDITION ||
	    !branchless_switch_follows(events->automaton, branch->nodes.last))
		return;
	span_each (edge, observed_block(code, block)->edges) {
		uint32_t target = edge_target(code, edge);
		const struct event *jump = block_branch(events, target);

		if (jump && observed_block(code, target)->end == END_SWITCHES &&
		    !block_is_join(code, target) && jump->nodes.first == MAP_NONE)
			node_at(events->automaton, branch->nodes.last)->evidence |= IS_MERGED;
	}
}

void merged_conditions_note(struct events *events)
{
	merged_operands_note(events);
	array_each (uint32_t, block, events->blocks) {
		combined_tests_note(events, *block);
		combined_flags_note(events, *block);
		table_guard_note(events, *block);
	}
}
