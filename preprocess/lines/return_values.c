#include "preprocess/lines/return_values.h"

#include <dwarf.h>

#include "arch/arch.h"
#include "preprocess/values/die.h"

/* Blocks from a return back to where its value is set. It also ends a loop of jumps. */
#define MAX_DISTANCE 8

static bool node_is_c_return(const struct automaton *automaton, const struct automaton_node *node)
{
	return node->syntax->kind == SYNTAX_RETURN && node->syntax->tokens.count > 2 &&
	       node_graph(automaton, node)->language <= LANGUAGE_CXX;
}

static struct map_span return_expression(const struct automaton_node *node)
{
	return (struct map_span){ node->syntax->tokens.first + 1, node->syntax->tokens.count - 2 };
}

/* The type that an instance returns, if that is a number or a pointer that fits a register. */
static bool result_type_find(const struct automaton *automaton, const struct instance *instance,
			     Dwarf_Die *type)
{
	Dwarf_Attribute attribute;
	Dwarf_Word encoding = 0;

	if (!die_follow(&function_info_scope(automaton->code->debuginfo, instance->scope)->die,
			DW_AT_type, type) ||
	    dwarf_peel_type(type, type) != 0)
		return false;
	if (dwarf_tag(type) != DW_TAG_base_type)
		return dwarf_tag(type) == DW_TAG_pointer_type ||
		       dwarf_tag(type) == DW_TAG_enumeration_type;
	dwarf_formudata(dwarf_attr(type, DW_AT_encoding, &attribute), &encoding);
	return encoding != DW_ATE_float && encoding != DW_ATE_complex_float &&
	       dwarf_bytesize(type) <= 8;
}

/* A type of under four bytes may change any constant but 0 and 1, as `bool` does. */
bool node_read_result(const struct automaton *automaton, const struct automaton_node *node,
		      struct value_range *result)
{
	const struct instance *instance = instance_at(automaton, node->instance);
	Dwarf_Die type;

	if (!node_is_c_return(automaton, node) || node->syntax->calls.count ||
	    !result_type_find(automaton, instance, &type) ||
	    !parsed_function_read_constant(instance->function, return_expression(node), result))
		return false;
	if (dwarf_tag(&type) == DW_TAG_base_type && dwarf_bytesize(&type) < 4)
		return result->low >= 0 && result->high <= 1;
	return result->low >= INT32_MIN && result->high <= INT32_MAX;
}

bool node_returns_call(const struct automaton *automaton, const struct automaton_node *node,
		       const struct instance *callee)
{
	Dwarf_Die own, other;

	return node_is_c_return(automaton, node) &&
	       tokens_are_call(node_graph(automaton, node), return_expression(node),
			       callee->call) &&
	       result_type_find(automaton, instance_at(automaton, node->instance), &own) &&
	       result_type_find(automaton, callee, &other) && own.addr == other.addr;
}

/* The variable that a statement sets to the call's result, and does nothing else; or NULL. */
static const struct source_token *result_variable(const struct statement_graph *graph,
						  const struct automaton_node *node,
						  const struct syntax_call *call)
{
	struct map_span tokens = node->syntax->tokens;

	for (uint32_t i = tokens.first; node->syntax->kind == SYNTAX_STATEMENT && i < call->name;
	     i++) {
		const struct source_token *token = statement_graph_token(graph, i);
		struct map_span value = { .first = i + 1,
					  .count = tokens.first + tokens.count - i - 2 };

		if (token_equals(token, "="))
			return i > tokens.first && tokens_are_call(graph, value, call) ? token - 1
										       : NULL;
		if (token->kind == TOKEN_OPEN || (token->kind == TOKEN_PUNCTUATOR &&
						  (i == tokens.first || !token_equals(token, "*"))))
			break;
	}
	return NULL;
}

bool result_test_read(const struct automaton *automaton, const struct instance *callee,
		      struct result_test *test)
{
	const struct automaton_node *node = node_at(automaton, callee->caller);
	const struct statement_graph *graph = node_graph(automaton, node);
	const struct source_token *variable = result_variable(graph, node, callee->call);
	struct value_range number = { 0 };

	test->statement = MAP_NONE;
	test->condition = callee->caller;
	if (variable && node->syntax->edges.count == 1) {
		test->statement =
			instance_at(automaton, node->instance)->first_node +
			g_array_index(graph->edges, struct syntax_edge, node->syntax->edges.first)
				.to;
		if (node_at(automaton, test->statement)->syntax->kind != SYNTAX_TEST)
			return false;
		node = node_at(automaton, test->condition = test->statement + 1);
	}
	if (node->syntax->kind != SYNTAX_CONDITION || graph->language > LANGUAGE_CXX)
		return false;
	test->text = statement_graph_comparison(graph, node->syntax->tokens);
	if (!(variable ? test->text.left.count == 1 &&
				 tokens_equal(statement_graph_token(graph, test->text.left.first),
					      variable)
		       : tokens_are_call(graph, test->text.left, callee->call)) ||
	    (test->text.relation != COMPARISON_NONE &&
	     !parsed_function_read_constant(instance_at(automaton, node->instance)->function,
					    test->text.right, &number)))
		return false;
	test->number = number.low;
	return number.low == number.high && number.low == (int32_t)number.low;
}

bool result_test_allows(const struct result_test *test, struct value_range result, bool value)
{
	/* The types may be unsigned, but nobody asks whether one of those is below 0. */
	if (test->text.relation > COMPARISON_NOT_EQUAL && (result.low < 0 || test->number < 0) &&
	    (test->number || (test->text.relation != COMPARISON_LESS &&
			      test->text.relation != COMPARISON_GREATER_EQUAL)))
		return true;
	for (int order = COMPARE(result.low, test->number);
	     order <= COMPARE(result.high, test->number); order++)
		if (comparison_holds(&test->text, order) == value)
			return true;
	return false;
}

/* Whether the block has no other way on than to `next`, but to a call that never returns. */
static bool block_must_reach(const struct observed_code *code, uint32_t block, uint32_t next)
{
	span_each (edge, observed_block(code, block)->edges) {
		const struct map_block *target = observed_block(code, edge_target(code, edge));

		if (edge_target(code, edge) != next &&
		    (target->edges.count || target->end != END_CALLS))
			return false;
	}
	return observed_block(code, block)->end != END_CALLS;
}

/* The function returns what the register holds at the end of the block. */
static void result_trace(const struct observed_code *code, uint32_t block, uint8_t number,
			 int distance, struct block_result *results)
{
	const struct lifted_code *lifted = observed_code_lifted(code);
	struct map_span instructions = code->graph->code[block].instructions;
	uint64_t value;

	for (uint32_t at = instructions.first + instructions.count; at-- > instructions.first;) {
		const struct operation *operation = &lifted->operations[at];

		if (!operation_writes(operation, number))
			continue;
		if (operation_loads_constant(operation, &value))
			results[block] =
				(struct block_result){ .value = (int32_t)value, .is_known = true };
		if (operation->kind != OPERATION_MOVE || operation->to.size < 4 ||
		    operation->from.size < 4 || operation->second_to.kind ||
		    !operand_is_plain_register(&operation->from))
			return;
		number = operation->from.base;
	}

	const GArray *constants = lifted_code_constants(lifted, instructions.first, number);

	if (constants && constants->len == 1) {
		results[block] = (struct block_result){
			.value = (int32_t)g_array_index(constants, uint64_t, 0), .is_known = true
		};
		return;
	}
	span_each (i, code->flow.previous[block])
		if (distance < MAX_DISTANCE && code->flow.neighbours[i] < code->block_count &&
		    block_must_reach(code, code->flow.neighbours[i], block))
			result_trace(code, code->flow.neighbours[i], number, distance + 1, results);
}

/* A static function may have lost a result that nobody uses, and then leaves anything behind. */
static bool results_are_meant(const struct automaton *automaton, const struct block_result *results)
{
	const struct function_info *debuginfo = automaton->code->debuginfo;
	const struct block_result *first = NULL;

	for (uint32_t block = 0; block < automaton->code->block_count; block++) {
		if (!results[block].is_known)
			continue;
		first = first ?: &results[block];
		if (results[block].value != first->value)
			return true;
	}
	return !strchr(debuginfo->symbol, '.') &&
	       dwarf_hasattr_integrate(&function_info_scope(debuginfo, 0)->die, DW_AT_external);
}

struct block_result *block_results_find(const struct automaton *automaton)
{
	const struct observed_code *code = automaton->code;
	uint32_t returns = 0, constants = 0;

	if (instance_at(automaton, 0)->scope)
		return NULL;
	array_each (struct automaton_node, node, automaton->nodes)
		returns += !node->instance && node->syntax->kind == SYNTAX_RETURN;
	array_each (struct automaton_node, node, automaton->nodes)
		if (!node->instance && returns > 1)
			constants += node->has_result =
				node_read_result(automaton, node, &node->result);
	if (!constants || !observed_code_lifted(code))
		return NULL;

	g_autofree struct block_result *results = g_new0(struct block_result, code->block_count);

	for (uint32_t block = 0; block < code->block_count; block++)
		if (observed_block(code, block)->end == END_RETURNS)
			result_trace(code, block,
				     code->graph->disassembly->decoder->arch->semantics->result, 0,
				     results);
	return results_are_meant(automaton, results) ? g_steal_pointer(&results) : NULL;
}

bool state_may_return(const struct automaton *automaton, uint32_t state, int32_t value)
{
	const struct automaton_state *at = state_at(automaton, state);
	const struct automaton_node *node = node_at(automaton, at->node);
	const struct automaton_node *owner = node_at(automaton, node->decides_for);

	if (node->instance)
		return false;
	if (at->role == STATE_HIDDEN_JUMP)
		return true;
	return state == node->last && owner->syntax->kind == SYNTAX_RETURN &&
	       owner->syntax->finish == at->node &&
	       (!owner->has_result || (value >= owner->result.low && value <= owner->result.high));
}
