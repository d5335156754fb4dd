#include "preprocess/lines/comparisons.h"

#include <dwarf.h>

#include "arch/arch.h"
#include "arch/arithmetic.h"
#include "preprocess/values/die.h"
#include "preprocess/values/variable.h"

static const struct syntax_call *whole_call_find(const struct statement_graph *graph,
						 const struct automaton_node *node,
						 struct map_span tokens)
{
	span_each (i, node->syntax->calls)
		if (statement_graph_call(graph, i)->name >= tokens.first &&
		    (graph->language <= LANGUAGE_CXX ||
		     statement_graph_call(graph, i)->name == tokens.first) &&
		    tokens_are_call(graph, tokens, statement_graph_call(graph, i)))
			return statement_graph_call(graph, i);
	return NULL;
}

static enum subject subject_classify(const struct statement_graph *graph,
				     const struct automaton_node *node, struct map_span tokens)
{
	const struct source_token *first = statement_graph_token(graph, tokens.first),
				  *end = first + tokens.count;

	if (!tokens.count || first[token_equals(first, "*")].kind != TOKEN_IDENTIFIER)
		return SUBJECT_OTHER;
	if (whole_call_find(graph, node, tokens))
		return SUBJECT_RESULT;
	for (const struct source_token *at = first + 1; at < end; at = token_skip(at))
		if (at->kind != TOKEN_IDENTIFIER && !token_is_one_of(at, ". -> ["))
			return SUBJECT_OTHER;
	return node->syntax->calls.count ? SUBJECT_OTHER
	       : tokens.count > 1	 ? SUBJECT_MEMBER
					 : SUBJECT_VARIABLE;
}

/* Takes `& CONSTANT`, and any brackets around the whole, off the tokens. Gives the constant's. */
static struct map_span mask_strip(const struct statement_graph *graph, struct map_span *tokens)
{
	const struct source_token *first = statement_graph_token(graph, tokens->first),
				  *end = first + tokens->count, *at;
	bool has_brackets = token_equals(first, "(") && token_skip(first) == end;

	for (at = first + has_brackets; at < end && !token_equals(at, "&");)
		at = token_skip(at);
	if (at >= end || token_skip(at + 1 + token_equals(at + 1, "~")) != end - has_brackets)
		return (struct map_span){ 0 };
	for (const struct source_token *token = at + 1; token < end; token++)
		if (token->kind == TOKEN_IDENTIFIER && !token_is_in_capitals(token))
			return (struct map_span){ 0 };

	struct map_span mask = { .first = tokens->first + (at + 1 - first),
				 .count = end - has_brackets - at - 1 };

	*tokens = (struct map_span){ .first = tokens->first + has_brackets,
				     .count = at - first - has_brackets };
	return mask;
}

bool comparison_read(const struct automaton *automaton, const struct automaton_node *node,
		     struct comparison *comparison)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	struct syntax_comparison text =
		statement_graph_comparison(function->graph, node->syntax->tokens);
	const struct source_token *right = statement_graph_token(function->graph, text.right.first);
	struct map_span mask = mask_strip(function->graph, &text.left);
	struct value_range number = { 0 };

	*comparison =
		(struct comparison){ .text = text,
				     .subject = subject_classify(function->graph, node, text.left),
				     .call = whole_call_find(function->graph, node, text.left),
				     .mask = mask };

	comparison->has_number = text.relation == COMPARISON_NONE ||
				 literal_read(right, right + text.right.count,
					      function->graph->language, &comparison->number);
	if (comparison->has_number)
		return comparison->subject != SUBJECT_OTHER;
	if (parsed_function_read_constant(function, text.right, &number))
		comparison->has_number = number.low == number.high;
	else if (!token_is_in_capitals(right))
		comparison->other = subject_classify(function->graph, node, text.right);
	comparison->number = number.low;
	return comparison->subject != SUBJECT_OTHER;
}

bool operation_tests_mask(const struct automaton *automaton, const struct operation *test,
			  const struct automaton_node *node, const struct comparison *comparison)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	struct value_range mask;

	if (!comparison->mask.count || !comparison->has_number || comparison->number ||
	    comparison->text.relation > COMPARISON_NOT_EQUAL || test->kind != OPERATION_AND ||
	    !test->discards || test->from.kind != OPERAND_NUMBER)
		return false;
	if (!parsed_function_read_constant(function, comparison->mask, &mask) ||
	    mask.low != mask.high || mask.low < 0)
		return true;
	/* The machine may test just the byte that has the mask's bits. */
	for (uint64_t bits = mask.low; bits; bits >>= 8)
		if (bits == (test->from.number & size_mask(test->left.size)))
			return true;
	return false;
}

bool setter_only_masks(const struct observed_code *code, uint32_t user,
		       const struct comparison *comparison)
{
	const struct operation *operations = observed_code_lifted(code)->operations;
	uint32_t test = flags_setter_find(code->graph, operations, user);

	return !number_may_be_boolean(comparison->number) && test != MAP_NONE &&
	       operations[test].kind == OPERATION_AND &&
	       operations[test].from.kind == OPERAND_NUMBER;
}

static const struct semantics *events_semantics(const struct events *events)
{
	return events->automaton->code->graph->disassembly->decoder->arch->semantics;
}

const struct event *origin_call(const struct events *events, const struct value_origin *origin)
{
	const struct flowgraph *graph = events->automaton->code->graph;

	if (origin->operand.kind != OPERAND_REGISTER || !origin->is_live_in ||
	    origin->operand.base != events_semantics(events)->result)
		return NULL;
	return block_call_before(events,
				 graph->block_of[origin->instruction] - graph->blocks.first);
}

bool origin_is_variable(const struct events *events, const struct value_origin *origin,
			const struct automaton_node *node, uint32_t token)
{
	const struct automaton *automaton = events->automaton;
	const struct source_token *text = statement_graph_token(node_graph(automaton, node), token);
	uint64_t address =
		disassembly_at(automaton->code->graph->disassembly, origin->instruction)->address;
	uint32_t scope = instance_at(automaton, node->instance)->scope;

	if (origin->operand.kind != OPERAND_REGISTER)
		return false;
	array_each (struct variable, variable, observed_code_variables(automaton->code, scope)) {
		Dwarf_Attribute location;
		Dwarf_Op *operations;
		size_t count;

		if (token_equals(text, variable->name) &&
		    dwarf_getlocation_addr(dwarf_attr(&variable->die, DW_AT_location, &location),
					   address, &operations, &count, 1) == 1 &&
		    count == 1 &&
		    operations->atom ==
			    DW_OP_reg0 +
				    events_semantics(events)->dwarf_registers[origin->operand.base])
			return true;
	}
	return false;
}

/* The parameter or local variable that the node's token names, or NULL. */
static struct variable *variable_find(const struct automaton *automaton,
				      const struct automaton_node *node, uint32_t token)
{
	const struct source_token *text = statement_graph_token(node_graph(automaton, node), token);

	array_each (struct variable, variable,
		    observed_code_variables(automaton->code,
					    instance_at(automaton, node->instance)->scope))
		if (token_equals(text, variable->name))
			return variable;
	return NULL;
}

bool call_is_subject(const struct automaton *automaton, const char *callee,
		     const struct automaton_node *node, const struct syntax_call *text)
{
	if (callee)
		return token_equals(statement_graph_token(node_graph(automaton, node), text->name),
				    callee);
	return node->first_child == MAP_NONE && !node->matched_calls &&
	       (text->is_member || variable_find(automaton, node, text->name));
}

bool origin_is_member(const struct events *events, const struct value_origin *origin)
{
	return origin->operand.kind == OPERAND_MEMORY &&
	       origin->operand.base != events_semantics(events)->stack;
}

/* Whether it is a pointer, or is no local variable and the origin is in memory. */
static bool name_is_stored_as_is(const struct events *events, const struct value_origin *origin,
				 const struct automaton_node *node, uint32_t token)
{
	struct variable *variable = variable_find(events->automaton, node, token);
	Dwarf_Die type;

	if (!variable)
		return origin_is_member(events, origin) &&
		       node_graph(events->automaton, node)->language == LANGUAGE_CXX;
	return origin->operand.size == sizeof(uint64_t) &&
	       die_follow(&variable->die, DW_AT_type, &type) &&
	       dwarf_peel_type(&type, &type) == 0 && dwarf_tag(&type) == DW_TAG_pointer_type;
}

/*
 * Whether the call is made by the inlined function that the node's text calls, which hands on its
 * result. One that returns a truth value, or an `int`, may well have negated it.
 */
static bool helper_returns_call(const struct automaton *automaton, const struct event *call,
				const struct automaton_node *node, const struct syntax_call *text)
{
	if (call->nodes.first == MAP_NONE || node_at(automaton, call->nodes.first) != node)
		return false;

	Dwarf_Die *helper = &event_helper(automaton, call)->die, type;

	return token_equals(statement_graph_token(node_graph(automaton, node), text->name),
			    dwarf_diename(helper) ?: "") &&
	       die_follow(helper, DW_AT_type, &type) && dwarf_peel_type(&type, &type) == 0 &&
	       (dwarf_tag(&type) == DW_TAG_pointer_type ||
		(dwarf_tag(&type) == DW_TAG_base_type &&
		 dwarf_bytesize(&type) == sizeof(uint64_t)));
}

bool origin_is_subject(const struct events *events, const struct value_origin *origin,
		       const struct automaton_node *node, const struct comparison *comparison)
{
	const struct automaton *automaton = events->automaton;
	const struct event *call = origin_call(events, origin);
	bool orders = comparison->text.relation > COMPARISON_NOT_EQUAL;

	/* What is compared with 0 or 1 may be a truth value, which the code keeps inverted. */
	if (!number_may_be_boolean(comparison->number))
		return true;
	if (comparison->subject == SUBJECT_OTHER)
		return false;
	if (comparison->subject == SUBJECT_MEMBER)
		return orders || origin_is_member(events, origin);
	if (comparison->subject == SUBJECT_VARIABLE)
		return orders ||
		       name_is_stored_as_is(events, origin, node, comparison->text.left.first) ||
		       origin_is_variable(events, origin, node, comparison->text.left.first);
	if (call && call->in_helper)
		return helper_returns_call(automaton, call, node, comparison->call);
	/* A macro may stand for another call, but not for its negation if 1 fits. */
	return call && !call->is_outside &&
	       (call_is_subject(automaton, call->callee, node, comparison->call) ||
		(comparison->number && call->nodes.first != MAP_NONE &&
		 node_at(automaton, call->nodes.first) == node));
}
