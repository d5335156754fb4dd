#include "preprocess/lines/conditional_selects.h"

#include "arch/arch.h"
#include "lib/map/select_site.h"
#include "preprocess/lines/comparisons.h"
#include "preprocess/lines/return_values.h"

/* A select, the comparison that sets its flags, and a condition that they may stand for. */
struct select_candidate {
	const struct events *events;
	const struct observed_code *code;
	const struct lifted_code *lifted;
	uint32_t block, comparison, select;
	const struct automaton_node *node;
	bool is_by_arm;	 /* only the place of the select, in one of its arms, suggests it */
	bool is_located; /* the line table gives that node this comparison, and no other here */
};

static const struct operation *operation_at(const struct select_candidate *candidate,
					    uint32_t index)
{
	return &candidate->lifted->operations[index];
}

/* The flags at the select when the subject is less than the other side, equal and greater. */
struct samples {
	uint8_t flags[3], known[3];
};

static void sample_take(const struct select_candidate *candidate, struct emulator *emulator,
			uint32_t from, int order, struct samples *samples)
{
	for (uint32_t at = from; at <= candidate->comparison; at++) {
		constants_assume(emulator, candidate->lifted, at);
		emulator_run(emulator, operation_at(candidate, at));
	}
	samples->flags[order + 1] = emulator->flags;
	samples->known[order + 1] = emulator->known_flags;
}

/*
 * The machine's condition that holds just when the text's does. Where both arms give the same value
 * at equality, as in a minimum, the select's own may differ from it there.
 */
static uint8_t condition_fit(const struct select_candidate *candidate,
			     const struct comparison *comparison, const struct samples *samples)
{
	static const uint8_t at_equality[] = { [CONDITION_BELOW] = CONDITION_BELOW_OR_EQUAL,
					       [CONDITION_BELOW_OR_EQUAL] = CONDITION_BELOW,
					       [CONDITION_LESS] = CONDITION_LESS_OR_EQUAL,
					       [CONDITION_LESS_OR_EQUAL] = CONDITION_LESS };
	uint8_t own = operation_at(candidate, candidate->select)->condition & ~1;

	for (int i = 0; i < 4; i++) {
		uint8_t condition = (i < 2 ? own : at_equality[own]) | (i & 1);
		bool fits = true;

		for (int order = -1; order <= 1; order++)
			fits &= condition_holds(condition, samples->flags[order + 1],
						samples->known[order + 1]) ==
				(comparison_holds(&comparison->text, order) ? TRUTH_YES : TRUTH_NO);
		if (fits)
			return condition;
	}
	return CONDITION_UNKNOWN;
}

static struct emulator emulator_new(const struct select_candidate *candidate)
{
	return (struct emulator){ .image = &candidate->lifted->disassembly->decoder->image };
}

static uint8_t number_match(const struct select_candidate *candidate,
			    const struct comparison *comparison)
{
	g_autoptr(GArray) origins = decision_tree_origins(
		candidate->code->graph, candidate->lifted->operations, candidate->comparison);
	uint8_t condition = CONDITION_UNKNOWN;

	if (setter_only_masks(candidate->code, candidate->select, comparison))
		return condition;
	array_each (struct value_origin, origin, origins) {
		struct samples samples;

		/* Any test for zero looks like any other. */
		if (condition ||
		    !origin_is_subject(candidate->events, origin, candidate->node, comparison) ||
		    (!candidate->is_located && !comparison->number &&
		     comparison->subject != SUBJECT_RESULT &&
		     !origin_is_variable(candidate->events, origin, candidate->node,
					 comparison->text.left.first)))
			continue;
		for (int order = -1; order <= 1; order++) {
			struct emulator emulator = emulator_new(candidate);

			emulator_assume(&emulator, &origin->operand,
					(uint64_t)comparison->number + order);
			sample_take(candidate, &emulator, origin->instruction, order, &samples);
		}
		condition = condition_fit(candidate, comparison, &samples);
	}
	return condition;
}

/* Whatever the subject, an instruction with the condition's place and its number is its own. */
static uint8_t immediate_match(const struct select_candidate *candidate,
			       const struct comparison *comparison)
{
	const struct operation *test = operation_at(candidate, candidate->comparison);
	struct samples samples;

	if (!candidate->is_located || !comparison->has_number || comparison->mask.count ||
	    comparison->number == 0 || comparison->number == 1 ||
	    test->kind != OPERATION_SUBTRACT || !test->discards ||
	    test->from.kind != OPERAND_NUMBER)
		return CONDITION_UNKNOWN;
	for (int order = -1; order <= 1; order++) {
		samples.flags[order + 1] = comparison_flags(
			test, (uint64_t)comparison->number + order, test->from.number);
		samples.known[order + 1] = test->flags_set;
	}
	return condition_fit(candidate, comparison, &samples);
}

/* For a comparison that sets the zero flag just when its two sides are equal. */
static uint8_t zero_flag_fit(const struct select_candidate *candidate,
			     const struct comparison *comparison)
{
	if ((operation_at(candidate, candidate->select)->condition & ~1) != CONDITION_EQUAL)
		return CONDITION_UNKNOWN;
	return CONDITION_EQUAL + !comparison_holds(&comparison->text, 0);
}

/* A test for equality comes out the same whichever side is which, so its place is enough. */
static uint8_t equality_match(const struct select_candidate *candidate,
			      const struct comparison *comparison)
{
	const struct operation *test = operation_at(candidate, candidate->comparison);

	if (!candidate->is_located || comparison->has_number || comparison->mask.count ||
	    comparison->subject == SUBJECT_OTHER || comparison->subject == SUBJECT_RESULT ||
	    candidate->node->evidence & (HAS_CALL | IS_MERGED) ||
	    comparison->text.relation > COMPARISON_NOT_EQUAL || test->kind != OPERATION_SUBTRACT ||
	    !test->discards)
		return CONDITION_UNKNOWN;
	return zero_flag_fit(candidate, comparison);
}

static uint8_t mask_match(const struct select_candidate *candidate,
			  const struct comparison *comparison)
{
	if (!operation_tests_mask(candidate->events->automaton,
				  operation_at(candidate, candidate->comparison), candidate->node,
				  comparison))
		return CONDITION_UNKNOWN;
	return zero_flag_fit(candidate, comparison);
}

/* Whether an input of the comparison is in memory off the stack, or has just been loaded from it.
 */
static bool input_is_loaded(const struct select_candidate *candidate, const struct operand *input)
{
	for (uint32_t at = candidate->comparison; input->kind == OPERAND_REGISTER;) {
		if ((at = instruction_before(candidate->code->graph, at)) == MAP_NONE)
			return false;
		if (!operation_writes(operation_at(candidate, at), input->base))
			continue;
		if (operation_at(candidate, at)->kind != OPERATION_MOVE)
			return false;
		input = &operation_at(candidate, at)->from;
	}
	return input->kind == OPERAND_MEMORY &&
	       input->base != candidate->lifted->disassembly->decoder->arch->semantics->stack;
}

/* Whether DWARF says that an input of the comparison is the variable on one side of the text. */
static bool input_is(const struct select_candidate *candidate, const struct operand *input,
		     enum subject subject, struct map_span tokens)
{
	struct value_origin origin = { .instruction = candidate->comparison, .operand = *input };

	return subject == SUBJECT_VARIABLE &&
	       origin_is_variable(candidate->events, &origin, candidate->node, tokens.first);
}

static uint8_t pair_match(const struct select_candidate *candidate,
			  const struct comparison *comparison)
{
	const struct operation *test = operation_at(candidate, candidate->comparison);
	const struct syntax_comparison *text = &comparison->text;
	struct samples samples;

	if (comparison->other == SUBJECT_OTHER || test->kind != OPERATION_SUBTRACT ||
	    test->from.kind == OPERAND_NUMBER || !test->discards)
		return CONDITION_UNKNOWN;

	int in_order = input_is(candidate, &test->left, comparison->subject, text->left) +
		       input_is(candidate, &test->from, comparison->other, text->right);
	int swapped = input_is(candidate, &test->from, comparison->subject, text->left) +
		      input_is(candidate, &test->left, comparison->other, text->right);

	/* After `if (a > b) a = b` the two may be one value, and DWARF may say so early. */
	if (!in_order == !swapped ? text->relation > COMPARISON_NOT_EQUAL || !candidate->is_located
				  : !candidate->is_located && in_order + swapped < 2)
		return CONDITION_UNKNOWN;
	/* So a register that has just been loaded may hold the member, whatever DWARF says. */
	if (text->relation > COMPARISON_NOT_EQUAL &&
	    (comparison->subject == SUBJECT_MEMBER || comparison->other == SUBJECT_MEMBER) &&
	    input_is_loaded(candidate, (comparison->subject == SUBJECT_VARIABLE) == !swapped
					       ? &test->left
					       : &test->from))
		return CONDITION_UNKNOWN;
	for (int order = -1; order <= 1; order++) {
		samples.flags[order + 1] =
			comparison_flags(test, 2 + (swapped ? -order : order), 2);
		samples.known[order + 1] = test->flags_set;
	}
	return condition_fit(candidate, comparison, &samples);
}

/* Runs the rest of the block from the select, whose own condition comes out as `holds`. */
static struct emulator select_run(const struct select_candidate *candidate, bool holds)
{
	struct emulator emulator = emulator_new(candidate);

	emulator.known_flags = FLAGS_ALL;
	while (condition_holds(operation_at(candidate, candidate->select)->condition,
			       emulator.flags, FLAGS_ALL) != (holds ? TRUTH_YES : TRUTH_NO))
		emulator.flags++;
	for (uint32_t at = candidate->select;
	     at <= block_last_instruction(candidate->code, candidate->block); at++) {
		if (disassembly_at(candidate->lifted->disassembly, at)->kind != INSTRUCTION_PLAIN)
			continue;
		constants_assume(&emulator, candidate->lifted, at);
		emulator_run(&emulator, operation_at(candidate, at));
	}
	return emulator;
}

/* Runs on to the machine function's return. False if a branch or a call comes first. */
static bool return_run(const struct select_candidate *candidate, struct emulator *emulator)
{
	const struct observed_code *code = candidate->code;
	uint32_t block = candidate->block;

	for (int i = 0; i < MAX_JUMPS && block_runs_straight_on(observed_block(code, block)); i++) {
		block = edge_target(code, observed_block(code, block)->edges.first);
		span_each (at, code->graph->code[block].instructions)
			if (disassembly_at(candidate->lifted->disassembly, at)->kind ==
			    INSTRUCTION_PLAIN)
				emulator_run(emulator, operation_at(candidate, at));
	}
	return observed_block(code, block)->end == END_RETURNS;
}

static bool register_is_in(const struct emulator *emulator, uint8_t number,
			   struct value_range range)
{
	int64_t value = sign_extend(emulator->registers[number],
				    MIN(emulator->known_sizes[number], 4) ?: 1);

	return emulator->known_sizes[number] && value >= range.low && value <= range.high;
}

/*
 * A negative constant marks its arm wherever it is picked. 0 and 1 may be inverted on their way, so
 * they do only as the machine function's own result.
 */
static uint8_t result_match(const struct select_candidate *candidate)
{
	const struct automaton *automaton = candidate->events->automaton;
	const struct operation *select = operation_at(candidate, candidate->select);
	struct value_range results[2] = { 0 };
	bool has_result[2] = { false, false };

	if (select->to.kind != OPERAND_REGISTER || select->discards)
		return CONDITION_UNKNOWN;
	span_each (outcome, candidate->node->outcomes) {
		const struct automaton_node *arm = outcome_arm(automaton, outcome);
		bool value = state_at(automaton, outcome)->role == STATE_TRUE;

		has_result[value] = arm && arm->instance == candidate->node->instance &&
				    node_read_result(automaton, arm, &results[value]);
	}
	if (!has_result[false] && !has_result[true])
		return CONDITION_UNKNOWN;

	struct emulator runs[2] = { select_run(candidate, false), select_run(candidate, true) };
	bool returns = !candidate->node->instance && !instance_at(automaton, 0)->scope &&
		       has_result[false] && has_result[true] &&
		       return_run(candidate, &runs[false]) && return_run(candidate, &runs[true]);
	uint8_t number = returns ? candidate->lifted->disassembly->decoder->arch->semantics->result
				 : select->to.base;

	for (int value = false; value <= true; value++)
		for (int holds = false; holds <= true; holds++)
			if (has_result[value] && (returns || results[value].high < 0) &&
			    register_is_in(&runs[holds], number, results[value]) &&
			    !register_is_in(&runs[!holds], number, results[value]) &&
			    (!has_result[!value] ||
			     (!register_is_in(&runs[holds], number, results[!value]) &&
			      (register_is_in(&runs[!holds], number, results[!value]) ||
			       (!returns && !runs[!holds].known_sizes[number])))))
				return select->condition ^ (holds != value);
	return CONDITION_UNKNOWN;
}

/* The machine's condition that holds just when the node is true, or CONDITION_UNKNOWN. */
static uint8_t candidate_match(const struct select_candidate *candidate)
{
	const struct automaton_node *node = candidate->node;
	struct comparison comparison;
	uint8_t condition = CONDITION_UNKNOWN;

	if (node->syntax->kind != SYNTAX_CONDITION || node->outcomes.count != 2)
		return condition;
	if (node->first_child != MAP_NONE || candidate->is_by_arm)
		return node->evidence & IS_MERGED ? condition : result_match(candidate);
	if (comparison_read(candidate->events->automaton, node, &comparison))
		condition = comparison.mask.count   ? mask_match(candidate, &comparison)
			    : comparison.has_number ? number_match(candidate, &comparison)
						    : pair_match(candidate, &comparison);
	condition = condition ?: immediate_match(candidate, &comparison) ?: equality_match(candidate, &comparison);
	if (condition || (node->evidence & IS_MERGED && !node->syntax->calls.count))
		return condition;
	return result_match(candidate);
}

/* The condition whose call's result is what the comparison tests, or MAP_NONE. */
static uint32_t calling_node(const struct select_candidate *candidate)
{
	g_autoptr(GArray) origins = decision_tree_origins(
		candidate->code->graph, candidate->lifted->operations, candidate->comparison);

	array_each (struct value_origin, origin, origins) {
		const struct event *call = origin_call(candidate->events, origin);

		if (call && call->nodes.first == call->nodes.last)
			return call->nodes.first;
	}
	return MAP_NONE;
}

/* The lone condition of the last test whose marker comes before the select, or MAP_NONE. */
static uint32_t marked_node(const struct select_candidate *candidate)
{
	const struct automaton *automaton = candidate->events->automaton;
	uint64_t address =
		disassembly_at(candidate->lifted->disassembly, candidate->select)->address;
	uint32_t found = MAP_NONE;

	span_each (i, candidate->events->of_block[candidate->block]) {
		const struct event *event = event_at(candidate->events, i);

		if (event->kind == EVENT_MARKER && !event->is_idle &&
		    event->observation != MAP_NONE && event->nodes.first != MAP_NONE &&
		    observation_at(candidate->code, event->observation)->address <= address)
			found = node_kind(automaton, event->nodes.first) == SYNTAX_TEST &&
						event->nodes.last == event->nodes.first + 1
					? event->nodes.last
					: MAP_NONE;
	}
	return found;
}

/* The lone condition of the test in whose arm the line table puts the select, or MAP_NONE. */
static uint32_t guarding_node(const struct select_candidate *candidate)
{
	const struct automaton *automaton = candidate->events->automaton;
	struct place place = function_info_place_at(
		candidate->code->debuginfo,
		disassembly_at(candidate->lifted->disassembly, candidate->select)->address);
	struct node_range range = automaton_find_code(automaton, &place);
	const struct automaton_node *arm =
		range.first == MAP_NONE ? NULL : node_at(automaton, range.first);

	if (!arm || arm->syntax->guard == MAP_NONE ||
	    node_in(automaton, arm, arm->syntax->guard)->facts->last_inner !=
		    arm->syntax->guard + 1)
		return MAP_NONE;
	return instance_at(automaton, arm->instance)->first_node + arm->syntax->guard + 1;
}

static struct flags_test flags_test_make(const struct semantics *semantics, uint8_t condition)
{
	struct flags_test test = { 0 };

	for (int bit = 0; bit < 32; bit++)
		if ((semantics->flags_read(1U << bit) ^ semantics->flags_read(0)) &
		    condition_needs(condition))
			test.mask |= 1U << bit;
	for (uint32_t row = 0; row < 1U << __builtin_popcount(test.mask); row++)
		test.truth |= (condition_holds(condition,
					       semantics->flags_read(flags_test_row(test, row)),
					       FLAGS_ALL) == TRUTH_YES)
			      << row;
	return test;
}

/* Whether a branch uses the select's flags too, and so is the condition's own. */
static bool branch_shares_flags(const struct select_candidate *candidate)
{
	for (uint32_t at = candidate->select;
	     at <= block_last_instruction(candidate->code, candidate->block); at++)
		if (operation_changes_flags(operation_at(candidate, at)))
			return false;
	return observed_block(candidate->code, candidate->block)->end == END_BRANCHES;
}

/* LLVM may give the comparisons of nested tests the place of the outer one. */
static bool place_has_other_comparison(const struct select_candidate *candidate,
				       const struct place *place)
{
	span_each (at, candidate->code->graph->code[candidate->block].instructions) {
		struct place other = function_info_place_at(
			candidate->code->debuginfo,
			disassembly_at(candidate->lifted->disassembly, at)->address);

		if (at != candidate->comparison && operation_at(candidate, at)->discards &&
		    place_same_line(&other, place) && other.column == place->column)
			return true;
	}
	return false;
}

static struct select select_identify(struct select_candidate candidate)
{
	const struct automaton *automaton = candidate.events->automaton;
	const struct disassembly *disassembly = candidate.lifted->disassembly;
	const struct event *branch = block_branch(candidate.events, candidate.block);

	candidate.comparison = flags_setter_find(candidate.code->graph,
						 candidate.lifted->operations, candidate.select);
	if (candidate.comparison == MAP_NONE ||
	    operation_selects(operation_at(&candidate, candidate.comparison)) ||
	    branch_shares_flags(&candidate))
		return (struct select){ 0 };

	struct place place =
		function_info_place_at(candidate.code->debuginfo,
				       disassembly_at(disassembly, candidate.comparison)->address);
	struct node_range located = automaton_find_code(automaton, &place);
	const uint32_t nodes[] = { calling_node(&candidate),
				   located.first == located.last ? located.first : MAP_NONE,
				   marked_node(&candidate), guarding_node(&candidate) };

	for (size_t i = 0; i < G_N_ELEMENTS(nodes); i++) {
		if (nodes[i] == MAP_NONE ||
		    (branch && branch->nodes.first != MAP_NONE &&
		     node_test(automaton, branch->nodes.first) == node_test(automaton, nodes[i])))
			continue;
		candidate.node = node_at(automaton, nodes[i]);
		candidate.is_by_arm = i == 3;
		candidate.is_located =
			nodes[i] == nodes[1] && !place_has_other_comparison(&candidate, &place);

		uint8_t condition = candidate_match(&candidate);

		if (condition > 1)
			return (struct select){
				.node = nodes[i],
				.address = disassembly_at(disassembly, candidate.select)->address,
				.test = flags_test_make(disassembly->decoder->arch->semantics,
							condition)
			};
	}
	return (struct select){ 0 };
}

static uint32_t select_position(const struct events *events, uint32_t block, uint32_t node)
{
	const struct automaton *automaton = events->automaton;
	struct map_span span = events->of_block[block];
	uint32_t position = span.first;

	span_each (i, span) {
		const struct event *event = event_at(events, i);

		if (event->is_idle || event->nodes.first == MAP_NONE)
			continue;
		if (event->kind > EVENT_CODE ||
		    event_order(automaton, event) >
			    automaton->flow.order[node_at(automaton, node)->last])
			break;
		position = i + 1;
		if (event->kind == EVENT_MARKER && node_range_holds(event->nodes, node))
			break;
	}
	return position;
}

/* A path shows them in the machine's order, so those that are out of the source's are passed over.
 */
static void block_selects_note(struct events *events, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	struct select **link = &events->selects[block];
	uint32_t latest = 0;

	span_each (i, code->graph->code[block].instructions) {
		const struct instruction *instruction = disassembly_at(code->graph->disassembly, i);
		const struct lifted_code *lifted =
			instruction->selects && !instruction->hazard && !instruction->costly
				? observed_code_lifted(code)
				: NULL;

		if (!lifted || !operation_selects(&lifted->operations[i]) ||
		    lifted->operations[i].condition <= 1)
			continue;

		struct select select = select_identify((struct select_candidate){ .events = events,
										  .code = code,
										  .lifted = lifted,
										  .block = block,
										  .select = i });

		if (!select.node ||
		    automaton->flow.order[node_at(automaton, select.node)->last] <= latest)
			continue;
		latest = automaton->flow.order[node_at(automaton, select.node)->last];
		select.position = select_position(events, block, select.node);
		g_ptr_array_add(events->owned, *link = g_memdup2(&select, sizeof(select)));
		link = &(*link)->next;
	}
}

void conditional_selects_note(struct events *events, bool *taken)
{
	array_each (uint32_t, block, events->blocks) {
		if (!taken[*block])
			block_selects_note(events, *block);
		taken[*block] |= events->selects[*block] != NULL;
	}
}
