#include "preprocess/lines/constant_variables.h"

#include "preprocess/lines/case_samples.h"
#include "preprocess/lines/comparisons.h"
#include "preprocess/values/die.h"
#include "preprocess/values/variable.h"

/* How many places in the function's text may set a variable of this name. */
static uint32_t name_count_writes(const struct statement_graph *graph,
				  const struct source_token *name)
{
	const struct source_token *first = statement_graph_token(graph, 0);
	uint32_t count = 0;

	for (const struct source_token *at = first + 2; at + 1 < first + graph->tokens->len; at++)
		count += tokens_equal(at, name) && !token_is_one_of(at - 1, ". ->") &&
			 (token_is_one_of(at + 1, "= := += -= *= /= %= &= |= ^= <<= >>= ++ --") ||
			  token_is_one_of(at - 1, "++ -- mut") ||
			  (token_equals(at - 1, "&") && token_is_one_of(at - 2, "( , =")));
	return count;
}

/* The scope's only variable of this name, or else its template's parameter. `addr` may be NULL. */
static Dwarf_Die name_find(const struct observed_code *code, uint32_t scope,
			   const struct source_token *name)
{
	Dwarf_Die function = die_origin(function_info_scope(code->debuginfo, scope)->die),
		  found = { 0 };

	array_each (struct variable, variable, observed_code_variables(code, scope)) {
		if (!token_equals(name, variable->name))
			continue;
		if (found.addr)
			return (Dwarf_Die){ 0 };
		found = variable->die;
	}
	for (Dwarf_Die die = die_child(&function); !found.addr && die.addr; die = die_next(die))
		if (dwarf_tag(&die) == DW_TAG_template_value_parameter &&
		    token_equals(name, dwarf_diename(&die) ?: ""))
			found = die;
	return found;
}

/* Small numbers alone, as DWARF's forms do not all say whether a constant has a sign. */
static bool die_read_constant(Dwarf_Die die, Dwarf_Word *value)
{
	Dwarf_Attribute attribute;

	return die.addr &&
	       dwarf_formudata(dwarf_attr(&die, DW_AT_const_value, &attribute), value) == 0 &&
	       *value <= INT8_MAX;
}

/*
 * The copies of a call in an unrolled loop share an instance, and need not share the constant. A
 * compiler may lose track of a later write, so the text must have none.
 */
static bool name_read(const struct automaton *automaton, const struct automaton_node *node,
		      uint32_t token, int64_t *value)
{
	const struct observed_code *code = automaton->code;
	const struct statement_graph *graph = node_graph(automaton, node);
	const struct source_token *name = statement_graph_token(graph, token);
	uint32_t first = instance_at(automaton, node->instance)->scope;
	Dwarf_Die die = name_find(code, first, name);
	Dwarf_Word own, other;

	if (!die_read_constant(die, &own))
		return false;
	for (uint32_t scope = first + 1; scope < code->debuginfo->scopes->len; scope++)
		if (automaton_instance_of(automaton, scope) == node->instance &&
		    (!die_read_constant(name_find(code, scope, name), &other) || other != own))
			return false;
	*value = (int64_t)own;
	return name_count_writes(graph, name) <= (dwarf_tag(&die) == DW_TAG_variable);
}

static uint32_t condition_outcome(const struct automaton *automaton,
				  const struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	struct syntax_comparison text = statement_graph_comparison(graph, node->syntax->tokens);
	struct comparison comparison;
	int64_t value;

	if (node->outcomes.count != 2 || text.left.count != 1 ||
	    !name_read(automaton, node, text.left.first, &value) ||
	    !comparison_read(automaton, node, &comparison) || !comparison.has_number ||
	    comparison.number < 0)
		return MAP_NONE;
	return node->outcomes.first +
	       ((state_at(automaton, node->outcomes.first)->role == STATE_TRUE) !=
		comparison_holds(&text, COMPARE(value, comparison.number)));
}

/* Only for `switch (NAME)`. */
static uint32_t switch_outcome(const struct automaton *automaton, const struct automaton_node *node)
{
	struct map_span tokens = node_at(automaton, node->decides_for)->syntax->tokens;
	int64_t value;

	if (tokens.count != 4 ||
	    !token_equals(statement_graph_token(node_graph(automaton, node), tokens.first + 1),
			  "(") ||
	    !name_read(automaton, node, tokens.first + 2, &value))
		return MAP_NONE;

	uint32_t position = case_outcome_find(automaton, node, value);

	return position == MAP_NONE ? position : node->outcomes.first + position;
}

void constant_variables_note(struct automaton *automaton)
{
	array_each (struct automaton_node, node, automaton->nodes) {
		const struct automaton_node *decider = node_at(automaton, node->decides_for);
		uint32_t taken = MAP_NONE;

		if (node->outcomes.count < 2 || (node->evidence | decider->evidence) & HAS_BRANCH)
			continue;
		if (node->syntax->kind == SYNTAX_CONDITION)
			taken = condition_outcome(automaton, node);
		else if (decider->syntax->kind == SYNTAX_SWITCH)
			taken = switch_outcome(automaton, node);
		span_each (outcome, node->outcomes)
			state_at(automaton, outcome)->is_ruled_out =
				taken != MAP_NONE && outcome != taken;
	}
}
