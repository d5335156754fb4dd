#include "preprocess/lines/fallback_doubts.h"

struct doubter {
	const struct events *events;
	const struct automaton *automaton;
	GArray *visits;
};

static bool node_is_in_switch(const struct automaton *automaton, const struct automaton_node *node)
{
	while (node->syntax->guard != MAP_NONE &&
	       node_in(automaton, node, node->syntax->guard) < node) {
		node = node_in(automaton, node, node->syntax->guard);
		if (node->syntax->kind == SYNTAX_SWITCH)
			return true;
	}
	return false;
}

/* Whether their texts differ only in the members that they name. */
static bool nodes_differ_in_members(const struct automaton *automaton,
				    const struct automaton_node *a, const struct automaton_node *b)
{
	const struct statement_graph *graph = node_graph(automaton, a);

	if (a->syntax->tokens.count != b->syntax->tokens.count || a->syntax->calls.count ||
	    a->syntax->text_hash == b->syntax->text_hash)
		return false;
	for (uint32_t i = 0; i < a->syntax->tokens.count; i++) {
		const struct source_token *x = statement_graph_token(graph,
								     a->syntax->tokens.first + i),
					  *y = statement_graph_token(graph,
								     b->syntax->tokens.first + i);
		bool is_member = i > 0 && (token_equals(x - 1, ".") || token_equals(x - 1, "->"));

		if (!is_member && !tokens_equal(x, y))
			return false;
	}
	return true;
}

/*
 * Whether the event may be the code of a node that has none. The cases of a switch often differ
 * only in the member of a union that they name, and the compiler then keeps one of them whole.
 */
static bool event_may_serve(const struct automaton *automaton, const struct event *event,
			    const struct automaton_node *node)
{
	if (event->is_idle || event->nodes.first == MAP_NONE)
		return false;

	const struct automaton_node *named = node_at(automaton, event->nodes.first);

	if (named == node || named->instance != node->instance ||
	    named->syntax->kind != node->syntax->kind || !node_is_in_switch(automaton, named))
		return false;
	if (node->syntax->kind == SYNTAX_TEST && node_has_inner(automaton, node) &&
	    node_has_inner(automaton, named))
		return nodes_call_same_name(automaton, node + 1, named + 1);
	return nodes_call_same_name(automaton, node, named) ||
	       nodes_differ_in_members(automaton, node, named);
}

static void doubt_add_at(const struct doubter *doubter, uint32_t state, uint32_t event,
			 uint32_t block, uint32_t edge)
{
	array_add(struct state_visit, doubter->visits, .state = state, .event = event,
		  .block = block, .edge = edge, .via = MAP_NONE, .certainty = VISIT_DISAGREES);
}

static void doubt_add(const struct doubter *doubter, uint32_t state, uint32_t event)
{
	doubt_add_at(doubter, state, event, event_at(doubter->events, event)->block, MAP_NONE);
}

/* No path is sure of the state. If it is in a case, it may run wherever a like case does. */
static void merged_case_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton *automaton = doubter->automaton;
	const struct automaton_node *node = node_at(automaton, state_at(automaton, state)->node);

	if (state_at(automaton, state)->role != STATE_BEGUN ||
	    node->evidence & (HAS_MARKER | HAS_CALL | HAS_BRANCH) ||
	    !node_is_in_switch(automaton, node) || node_is_configured_out(automaton, node))
		return;
	for (uint32_t i = 0; i < doubter->events->list->len; i++)
		if (event_may_serve(automaton, event_at(doubter->events, i), node))
			doubt_add(doubter, state, i);
}

/* A call that no path reaches may have been merged with one of the same text, line and all. */
static void merged_call_add(const struct doubter *doubter, uint32_t state, const GArray *visits)
{
	const struct automaton *automaton = doubter->automaton;
	const struct automaton_node *node = node_at(automaton, state_at(automaton, state)->node);

	if (!node->syntax->calls.count || node->syntax->kind != SYNTAX_STATEMENT ||
	    node->facts->traits & NODE_HAS_ROW || node_is_configured_out(automaton, node))
		return;
	array_each (const struct state_visit, visit, visits) {
		const struct automaton_state *at = state_at(automaton, visit->state);
		const struct automaton_node *other = node_at(automaton, at->node);

		if (at->role == STATE_BEGUN && other->instance == node->instance &&
		    other->syntax->text_hash == node->syntax->text_hash)
			doubt_add_at(doubter, state, visit->event, visit->block, visit->edge);
	}
}

/* A loop whose test has a branch is not dead, so its body may run there though it has no code. */
static void loop_body_doubt_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton *automaton = doubter->automaton;
	const struct automaton_node *node = node_at(automaton, state_at(automaton, state)->node);

	for (uint32_t i = 0; node->syntax->guard != MAP_NONE && !node->syntax->calls.count &&
			     i < doubter->events->list->len;
	     i++) {
		const struct event *event = event_at(doubter->events, i);

		if (event->kind == EVENT_BRANCH && event->nodes.first != MAP_NONE &&
		    node_at(automaton, event->nodes.last)->facts->traits & NODE_TESTS_LOOP &&
		    node_at(automaton, node_test(automaton, event->nodes.last)) ==
			    node_in(automaton, node, node->syntax->guard))
			doubt_add(doubter, state, i);
	}
}

/* No path is sure of the state. If its statement has code all the same, that may be its run. */
static void own_code_doubt_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton *automaton = doubter->automaton;
	uint32_t index = state_at(automaton, state)->node;
	const struct automaton_node *node = node_at(automaton, index);
	bool has_code = node->evidence & (HAS_CODE | HAS_CALL | HAS_BRANCH) &&
			state_at(automaton, state)->role == STATE_BEGUN &&
			node->syntax->kind != SYNTAX_CLOSING_BRACE;

	for (uint32_t i = 0; has_code && i < doubter->events->list->len; i++)
		if (event_at(doubter->events, i)->kind != EVENT_MARKER &&
		    event_is_of(automaton, event_at(doubter->events, i), index))
			doubt_add(doubter, state, i);
}

/* A test that has a branch of its own was not settled, so an arm that no path reaches is not dead.
 */
static void unreached_arm_doubt_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton *automaton = doubter->automaton;
	uint32_t outcome = state;

	for (uint32_t above;
	     (above = automaton->flow.dominator[outcome]) < automaton->states->len &&
	     !state_at(automaton, above)->reached;)
		outcome = above;
	if ((state_at(automaton, outcome)->role != STATE_TRUE &&
	     state_at(automaton, outcome)->role != STATE_FALSE) ||
	    node_is_configured_out(automaton, node_at(automaton, state_at(automaton, state)->node)))
		return;

	uint32_t index = node_at(automaton, state_at(automaton, outcome)->node)->decides_for;
	const struct automaton_node *condition = node_at(automaton, index);

	if (condition->has_macro && !condition->hides_nothing)
		return;
	for (uint32_t i = 0; i < doubter->events->list->len; i++) {
		const struct event *event = event_at(doubter->events, i);

		if (event->kind == EVENT_BRANCH && !event->in_helper && !event->is_check &&
		    event->nodes.first == index && event->nodes.last == index)
			doubt_add(doubter, state, i);
	}
}

/* Makes the state unsure whenever the part has run. */
static void part_doubt_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton_node *node =
		node_at(doubter->automaton, state_at(doubter->automaton, state)->node);

	if (doubter->automaton->is_part && doubter->events->list->len &&
	    !node_is_configured_out(doubter->automaton, node))
		doubt_add(doubter, state, 0);
}

/*
 * No path is sure to enter the inlined function, so the code that has its lines is not where it
 * begins. It may have run wherever the machine function did.
 */
static void unseen_entry_doubt_add(const struct doubter *doubter, uint32_t state)
{
	const struct automaton *automaton = doubter->automaton;
	const struct automaton_node *node = node_at(automaton, state_at(automaton, state)->node);

	if (instance_at(automaton, 0)->scope && !node->instance &&
	    !state_at(automaton, node_begun(node_at(automaton, SYNTAX_ENTRY_NODE)))->is_sure &&
	    !function_info_scope_is_split_tail(doubter->automaton->code->debuginfo,
					       instance_at(automaton, 0)->scope) &&
	    node->syntax->guard == MAP_NONE && !(node->evidence & HAS_MARKER))
		doubt_add_at(doubter, state, MAP_NONE, 0, MAP_NONE);
}

/* Whether every way to the state takes an outcome that cannot happen. */
static bool state_is_dead(const struct automaton *automaton, uint32_t state)
{
	while (state < automaton->states->len && !state_at(automaton, state)->is_ruled_out)
		state = automaton->flow.dominator[state];
	return state < automaton->states->len;
}

GArray *fallback_doubts_find(const struct events *events, const GArray *aligned)
{
	const struct automaton *automaton = events->automaton;
	const struct doubter doubter = { .events = events,
					 .automaton = automaton,
					 .visits = array_new(struct state_visit) };
	g_autofree bool *is_reached = g_new0(bool, automaton->states->len);

	array_each (const struct state_visit, visit, aligned)
		is_reached[visit->state] = true;
	for (uint32_t state = 0; state < automaton->states->len; state++) {
		guint before = doubter.visits->len;

		if (state_at(automaton, state)->is_sure || !state_is_reported(automaton, state) ||
		    state_is_dead(automaton, state))
			continue;
		merged_case_add(&doubter, state);
		part_doubt_add(&doubter, state);
		unseen_entry_doubt_add(&doubter, state);
		own_code_doubt_add(&doubter, state);
		if (is_reached[state] || state_at(automaton, state)->role != STATE_BEGUN)
			continue;
		merged_call_add(&doubter, state, aligned);
		unreached_arm_doubt_add(&doubter, state);
		if (doubter.visits->len == before)
			loop_body_doubt_add(&doubter, state);
	}
	return doubter.visits;
}
