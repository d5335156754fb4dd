#include "preprocess/lines/node_evidence.h"

static void call_note(struct automaton *automaton, const struct event *event, uint32_t index)
{
	struct automaton_node *node = node_at(automaton, event->nodes.first);

	node->evidence |= node->evidence & HAS_CALL ? HAS_SEVERAL_CALLS : HAS_CALL;
	node->first_call_event = MIN(node->first_call_event, index);
	node->has_indirect_call |= !event->callee && !event->in_helper;
	if (!event->callee)
		return;
	node_match_calls(automaton, node, event->callee);
	for (uint32_t i = node->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling)
		instance_at(automaton, i)->is_called_too |=
			g_str_equal(instance_at(automaton, i)->name, event->callee);

	uint32_t count = 0;
	const struct syntax_call *text = node_find_call(automaton, node, event->callee, &count);

	if (count == 1 && !text->is_conditional && (!node->key_call || !text->is_argument))
		node->key_call = event->callee;
}

static void branch_note(struct automaton *automaton, struct node_range range, bool in_helper)
{
	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++)
		if (range.first == range.last || node_is_decision(node_at(automaton, i)))
			node_at(automaton, i)->evidence |=
				HAS_BRANCH | (in_helper ? 0 : HAS_OWN_BRANCH);
}

static void event_note(struct automaton *automaton, const struct event *event, uint32_t index)
{
	if (event->kind == EVENT_BRANCH && !event->is_check) {
		branch_note(automaton, event->nodes, event->in_helper);
		branch_note(automaton, event->compared, event->in_helper);
	}
	if (event->nodes.first == MAP_NONE || event->kind == EVENT_HANDOVER)
		return;

	struct automaton_node *node = node_at(automaton, event->nodes.first);

	if (event->kind == EVENT_CODE)
		node->evidence |= HAS_CODE;
	if (event->is_idle || event->kind == EVENT_CODE)
		return;
	if (event->kind == EVENT_MARKER)
		node->evidence |= HAS_MARKER;
	if (event->kind == EVENT_CALL)
		call_note(automaton, event, index);
	for (uint32_t i = node->instance; i > 0;
	     i = node_at(automaton, instance_at(automaton, i)->caller)->instance)
		instance_at(automaton, i)->first_event =
			MIN(instance_at(automaton, i)->first_event, index);
}

/* A name that was inlined is a function's, whether or not it is in the automaton. */
static void inlined_calls_note(struct automaton *automaton)
{
	const struct function_info *debuginfo = automaton->code->debuginfo;
	uint32_t root = instance_at(automaton, 0)->scope;

	for (uint32_t i = root + 1; i <= root + function_info_scope(debuginfo, root)->descendants;
	     i++) {
		struct scope *scope = function_info_scope(debuginfo, i);
		uint32_t instance = automaton_instance_of(automaton, scope->call.scope);

		if (instance == MAP_NONE)
			continue;

		struct node_range range = instance_find(automaton, instance, &scope->call);
		const char *name =
			observed_code_short_name(automaton->code, dwarf_diename(&scope->die) ?: "");

		for (uint32_t node = range.first; node != MAP_NONE && node <= range.last; node++)
			node_match_calls(automaton, node_at(automaton, node), name);
	}
}

/* Whether all that it calls are macros that are known, and that neither branch nor jump. */
static bool node_calls_are_plain(const struct automaton *automaton,
				 const struct automaton_node *node)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;

	span_each (i, node->syntax->calls) {
		const struct source_token *name = statement_graph_token(
			function->graph, statement_graph_call(function->graph, i)->name);

		if (node->matched_calls || node->evidence & HAS_CALL ||
		    macro_jumps(&function->macros, name->text, name->length) != MACRO_DEFINED)
			return false;
	}
	return true;
}

/* A loop whose rounds can be counted beforehand gets more tests, if it is unrolled or vectorised.
 */
static bool loop_may_be_counted(const struct automaton *automaton,
				const struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	struct syntax_comparison text = statement_graph_comparison(graph, node->syntax->tokens);

	span_each (i, text.left)
		if (token_is_one_of(statement_graph_token(graph, i), "* -> [ ("))
			return text.relation > COMPARISON_NOT_EQUAL;
	return true;
}

static void node_conclude(const struct automaton *automaton, struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	const struct syntax_node *syntax = node->syntax;

	node->has_macro = syntax->flags & SYNTAX_MAY_BE_MACRO && !syntax->calls.count;
	for (uint32_t i = 0; i < syntax->calls.count; i++)
		node->has_unseen_call |= i >= 32 || !(node->matched_calls >> i & 1);
	for (uint32_t i = 0; i < syntax->calls.count && syntax->flags & SYNTAX_MAY_BE_MACRO; i++) {
		const struct syntax_call *call =
			&g_array_index(graph->calls, struct syntax_call, syntax->calls.first + i);

		node->has_macro |=
			graph->language == LANGUAGE_RUST
				? call->is_macro
				: !call->is_member && (i >= 32 || !(node->matched_calls >> i & 1));
	}
	node->has_unseen_call |= node->has_macro;
	node->hides_nothing =
		syntax->kind == SYNTAX_CONDITION && node_calls_are_plain(automaton, node);
	node->needs_one_branch = node->hides_nothing && !(node->facts->traits & NODE_TESTS_LOOP &&
							  loop_may_be_counted(automaton, node));
	/* A macro may have the name of the function that it sometimes calls. */
	if ((node->evidence & HAS_OWN_BRANCH && !node_is_decision(node) &&
	     syntax->flags & SYNTAX_MAY_BE_MACRO) ||
	    syntax->flags & (SYNTAX_PROPAGATES | SYNTAX_SUSPENDS) || syntax->kind == SYNTAX_ENTRY ||
	    syntax->kind == SYNTAX_LOOP_NEXT)
		node->key_call = NULL;
	for (uint32_t i = node->first_child; i != MAP_NONE;
	     i = instance_at(automaton, i)->next_sibling)
		if (instance_at(automaton, i)->is_called_too)
			node->key_call = NULL;
}

/*
 * GCC keeps a marker from the unreachable end of a macro such as BUG(), even once it knows that the
 * arm is never taken. So where neither the macro nor its guard has code, the marker proves nothing.
 */
static void leftover_markers_drop(struct events *events)
{
	const struct automaton *automaton = events->automaton;

	array_each (struct event, event, events->list) {
		if (event->kind != EVENT_MARKER || event->nodes.first == MAP_NONE)
			continue;

		struct automaton_node *node = node_at(automaton, event->nodes.first);
		uint32_t first = instance_at(automaton, node->instance)->first_node,
			 guard = node->syntax->guard;

		if (!node->has_macro || node->evidence & (HAS_CODE | HAS_CALL | HAS_BRANCH) ||
		    node->first_child != MAP_NONE || guard == MAP_NONE ||
		    range_has_branch(
			    automaton,
			    (struct node_range){
				    first + guard,
				    first + node_at(automaton, first + guard)->facts->last_inner }))
			continue;
		event->is_idle = true;
		node->evidence &= ~HAS_MARKER;
	}
}

void node_evidence_note(struct events *events)
{
	struct automaton *automaton = events->automaton;

	for (uint32_t i = 0; i < events->list->len; i++)
		event_note(automaton, event_at(events, i), i);
	inlined_calls_note(automaton);
	array_each (struct automaton_node, node, automaton->nodes)
		node_conclude(automaton, node);
	leftover_markers_drop(events);
}
