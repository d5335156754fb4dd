#include "preprocess/lines/state_costs.h"

#include "preprocess/lines/costs.h"

/* A coroutine, or a function whose tail was split off, has only some of its code in each part. */
static bool node_is_in_other_part(const struct automaton *automaton,
				  const struct automaton_node *node)
{
	const struct instance *instance = instance_at(automaton, node->instance);

	if (node->evidence & HAS_EVIDENCE || node->first_child != MAP_NONE ||
	    node->syntax->kind == SYNTAX_CLOSING_BRACE || node->syntax->kind == SYNTAX_ENTRY)
		return false;
	return (instance->calls_tail && node->facts->traits & NODE_IN_SPLIT_TAIL) ||
	       (instance->function->suspends && node->facts->traits & NODE_HAS_CODE);
}

static bool node_calls_known_function(const struct automaton *automaton,
				      const struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);

	span_each (i, node->syntax->calls) {
		const struct source_token *token =
			statement_graph_token(graph, statement_graph_call(graph, i)->name);
		g_autofree char *name = g_strndup(token->text, token->length);

		if (!statement_graph_call(graph, i)->is_conditional &&
		    !statement_graph_call(graph, i)->is_argument &&
		    g_hash_table_contains(automaton->code->callees, name))
			return true;
	}
	return false;
}

/* Whether it is a condition whose macro makes its calls only on some runs. */
static bool condition_may_skip_calls(const struct automaton *automaton,
				     const struct automaton_node *node)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;

	return node->syntax->kind == SYNTAX_CONDITION && node->has_macro &&
	       macro_jumps_in(&function->macros,
			      statement_graph_token(function->graph, node->syntax->tokens.first),
			      node->syntax->tokens.count) &
		       MACRO_BRANCHES;
}

static uint8_t node_code_cost(const struct automaton *automaton, const struct automaton_node *node)
{
	if (node->syntax->kind == SYNTAX_ENTRY || node->syntax->kind == SYNTAX_CLOSING_BRACE ||
	    node->syntax->kind == SYNTAX_ARM || node->syntax->kind == SYNTAX_DECLARATION ||
	    node->syntax->kind == SYNTAX_LOOP_NEXT || node_has_inner(automaton, node))
		return 0;
	if (node->key_call || node->evidence & USES_NAMED_CALL)
		return COST_SKIP_CALL;
	if (node->evidence & HAS_CALL && condition_may_skip_calls(automaton, node))
		return 0;
	if (node->evidence & HAS_CALL && node->syntax->calls.count)
		return node->evidence & HAS_BRANCH ? COST_SKIP_REMOVED_CALL : COST_SKIP_CALL;
	if (!(node->evidence & (HAS_CODE | HAS_SPECULATED)) && node->has_unseen_call &&
	    node_calls_known_function(automaton, node))
		return COST_SKIP_REMOVED_CALL;
	if (node_is_decision(node))
		return 0;
	return node->evidence & USES_BRANCH ||
			       (node->evidence & (USES_CODE | HAS_SPECULATED)) == USES_CODE
		       ? COST_SKIP_CODE
		       : 0;
}

static bool cost_set(struct automaton *automaton, uint32_t state, uint8_t cost)
{
	bool changed = state_at(automaton, state)->cost != cost;

	state_at(automaton, state)->cost = cost;
	return changed;
}

/*
 * What has no code of its own anywhere costs nothing to pass. So a test that became a conditional
 * move favours neither arm.
 */
bool automaton_set_costs(struct automaton *automaton, bool aligned)
{
	bool changed = false;

	array_each (struct automaton_node, node, automaton->nodes) {
		const struct automaton_node *decider = node_at(automaton, node->decides_for);
		bool branches =
			(node->evidence | decider->evidence) & (aligned ? USES_BRANCH : HAS_BRANCH);

		span_each (outcome, node->outcomes)
			changed |= cost_set(
				automaton, outcome,
				state_at(automaton, outcome)->is_ruled_out     ? COST_IMPOSSIBLE
				: branches && !(decider->evidence & IS_MERGED) ? COST_SKIP_BRANCH
									       : 0);
		if (node->before == node->last)
			continue;
		changed |= cost_set(automaton, node_begun(node),
				    node->evidence & HAS_MARKER		     ? COST_SKIP_MARKER
				    : node_is_in_other_part(automaton, node) ? COST_SKIP_OTHER_PART
									     : 0);
		changed |= cost_set(automaton, node->after_code, node_code_cost(automaton, node));
	}
	array_each (struct automaton_state, state, automaton->states)
		if (state->role == STATE_BEGUN)
			state->cost =
				state_at(automaton, node_begun(node_at(automaton, state->node)))
					->cost;
	return changed;
}
