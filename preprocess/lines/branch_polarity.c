#include "preprocess/lines/branch_polarity.h"

#include "arch/arch.h"
#include "preprocess/code/decision_tree.h"

/* What is on the left of a comparison. */
enum subject {
	SUBJECT_OTHER,
	SUBJECT_RESULT, /* of a call */
	SUBJECT_MEMBER, /* or an element */
	SUBJECT_VARIABLE,
};

struct comparison {
	struct syntax_comparison text;
	enum subject subject;
	int64_t number;
};

static enum subject subject_classify(const struct statement_graph *graph,
				     const struct automaton_node *node, struct map_span tokens)
{
	const struct source_token *first = statement_graph_token(graph, tokens.first),
				  *end = first + tokens.count;

	if (!tokens.count || first->kind != TOKEN_IDENTIFIER)
		return SUBJECT_OTHER;
	if (node->key_call && token_equals(first, node->key_call))
		return token_equals(first + 1, "(") && token_skip(first + 1) == end ? SUBJECT_RESULT
										    : SUBJECT_OTHER;
	for (const struct source_token *at = first; at < end; at = token_skip(at))
		if (at->kind != TOKEN_IDENTIFIER && !token_is_one_of(at, ". -> ["))
			return SUBJECT_OTHER;
	return node->syntax->calls.count ? SUBJECT_OTHER
	       : tokens.count > 1	 ? SUBJECT_MEMBER
					 : SUBJECT_VARIABLE;
}

static bool comparison_read(const struct automaton *automaton, const struct automaton_node *node,
			    struct comparison *comparison)
{
	const struct statement_graph *graph = node_graph(automaton, node);
	struct syntax_comparison text = statement_graph_comparison(graph, node->syntax->tokens);
	const struct source_token *right = statement_graph_token(graph, text.right.first);

	*comparison = (struct comparison){ .text = text,
					   .subject = subject_classify(graph, node, text.left) };
	if (text.relation != COMPARISON_NONE &&
	    !literal_read(right, right + text.right.count, graph->language, &comparison->number))
		return false;
	/* A variable tested for zero may be a truth value, which the code keeps inverted. */
	return comparison->subject != SUBJECT_OTHER &&
	       (comparison->subject != SUBJECT_VARIABLE || text.relation > COMPARISON_NOT_EQUAL ||
		comparison->number > 1 || comparison->number < 0);
}


/* The call whose result the origin is, or NULL. */
static const struct event *origin_call(const struct events *events, const struct value_origin *origin)
{
	const struct flowgraph *graph = events->automaton->code->graph;

	if (origin->operand.kind != OPERAND_REGISTER || !origin->is_live_in ||
	    origin->operand.base != graph->disassembly->decoder->arch->semantics->result)
		return NULL;
	return block_call_before(events, graph->block_of[origin->instruction] - graph->blocks.first);
}

static bool origin_is_subject(const struct events *events, const struct value_origin *origin,
			      const struct automaton_node *node, enum subject subject)
{
	const struct semantics *semantics =
		events->automaton->code->graph->disassembly->decoder->arch->semantics;
	const struct event *call = origin_call(events, origin);

	if (subject == SUBJECT_MEMBER)
		return origin->operand.kind == OPERAND_MEMORY && origin->operand.base != semantics->stack;
	return subject == SUBJECT_VARIABLE || (call && g_strcmp0(call->callee, node->key_call) == 0);
}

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
				way = (*edge - own.first) ^ !comparison_holds(&comparison->text, order);
		if (way == MAP_NONE || (found != MAP_NONE && way != found))
			return MAP_NONE;
		found = way;
	}
	return found;
}

static void branch_note(const struct events *events, struct event *branch, uint32_t index)
{
	const struct automaton *automaton = events->automaton;
	const struct observed_code *code = automaton->code;
	const struct automaton_node *node = node_at(automaton, index);
	struct comparison comparison;

	if (node->syntax->kind != SYNTAX_CONDITION || node->outcomes.count != 2 ||
	    node->evidence & IS_MERGED || !comparison_read(automaton, node, &comparison) ||
	    !observed_code_lifted(code))
		return;

	g_autoptr(GArray) origins = decision_tree_origins(
		code->graph, observed_code_lifted(code)->operations, branch->block);

	array_each (struct value_origin, origin, origins) {
		uint32_t edge = origin_is_subject(events, origin, node, comparison.subject)
					? true_edge_find(code, branch->block, origin, &comparison)
					: MAP_NONE;

		if (edge != MAP_NONE) {
			branch->polarity = (struct polarity){ .node = index, .true_edge = edge };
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
	    !comparison_read(automaton, node, &comparison) || comparison.subject != SUBJECT_RESULT ||
	    !observed_code_lifted(automaton->code))
		return;

	g_autoptr(GArray) origins = decision_tree_origins(
		automaton->code->graph, observed_code_lifted(automaton->code)->operations, branch->block);

	if (!origins->len || origin_call(events, &g_array_index(origins, struct value_origin, origins->len - 1)) != call)
		return;
	span_each (i, events->of_block[branch->block])
		event_at(events, i)->is_idle |= event_at(events, i) != branch;
	branch->nodes = branch->compared = call->nodes;
	node->evidence |= HAS_BRANCH | HAS_OWN_BRANCH;
}

void branch_polarity_note(struct events *events)
{
	array_each (struct event, event, events->list) {
		const struct event *call = event->kind == EVENT_BRANCH ? block_call_before(events, event->block) : NULL;

		if (call && call->nodes.first != MAP_NONE && event->nodes.first != MAP_NONE && instance_at(events->automaton, 0)->has_markers)
			branch_relocate(events, event, call);

		struct node_range range =
			event->compared.first == MAP_NONE ? event->nodes : event->compared;

		if (event->kind == EVENT_BRANCH && !event->in_helper && !event->is_check &&
		    range.first != MAP_NONE && range.first == range.last &&
		    observed_block(events->automaton->code, event->block)->edges.count == 2)
			branch_note(events, event, range.first);
	}
}
