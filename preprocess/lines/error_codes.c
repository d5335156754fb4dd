#include "preprocess/lines/error_codes.h"

#include "lib/util/errno_names.h"
#include "preprocess/lines/costs.h"

static int32_t node_error_code(const struct automaton *automaton, const struct automaton_node *node)
{
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	struct value_range code;

	span_each (i, node->syntax->tokens) {
		const struct source_token *token = statement_graph_token(function->graph, i);

		if (token_equals(token, "-") && token_is_one_of(token - 1, "return = ( ? :") &&
		    token_is_in_capitals(token + 1) &&
		    parsed_function_read_constant(function, (struct map_span){ i, 2 }, &code) &&
		    code.low == code.high && code.low < 0 && code.low >= -MAX_ERRNO)
			return code.low;
	}
	return 0;
}

static bool nodes_read_codes(struct automaton *automaton)
{
	bool has_any = false;

	array_each (struct automaton_node, node, automaton->nodes)
		if (node_graph(automaton, node)->language == LANGUAGE_C &&
		    (node->syntax->kind == SYNTAX_RETURN || node->syntax->kind == SYNTAX_STATEMENT))
			has_any |= (node->error_code = node_error_code(automaton, node)) != 0;
	return has_any;
}

static bool node_sets_code_ahead(const struct automaton *automaton,
				 const struct automaton_node *node)
{
	const struct statement_graph *graph = node_graph(automaton, node);

	if (node->syntax->kind == SYNTAX_RETURN || !node->syntax->edges.count)
		return false;

	const struct syntax_node *next = statement_graph_node(
		graph,
		g_array_index(graph->edges, struct syntax_edge, node->syntax->edges.first).to);

	return next->kind != SYNTAX_JUMP && next->guard == node->syntax->guard;
}

/* Whether the node may have run on every way to the block: it has no marker, or a row above. */
static bool node_may_dominate(const struct events *events, uint32_t node, uint32_t block)
{
	bool has_marker = false;

	array_each (struct event, event, events->list) {
		if (!node_range_holds(event->nodes, node))
			continue;
		if (digraph_dominates(&events->automaton->code->flow, event->block, block))
			return true;
		has_marker |= event->kind == EVENT_MARKER;
	}
	return !has_marker;
}

/* Whether some statement names the code, and none of those can have set it long before. */
static bool code_is_evidence(const struct events *events, int32_t code, uint32_t block)
{
	const struct automaton *automaton = events->automaton;
	bool is_named = false;

	for (uint32_t i = 0; i < automaton->nodes->len; i++) {
		if (node_at(automaton, i)->error_code != code)
			continue;
		if (node_sets_code_ahead(automaton, node_at(automaton, i)) &&
		    node_may_dominate(events, i, block))
			return false;
		is_named = true;
	}
	return is_named;
}

/* The event takes the place of the row that the load has, if that is another statement's. */
static void event_insert(struct events *events, uint32_t block, uint64_t address, int32_t code)
{
	const struct automaton *automaton = events->automaton;
	uint32_t position = events->of_block[block].first;

	span_each (i, events->of_block[block]) {
		struct event *other = event_at(events, i);
		uint64_t own =
			other->observation == MAP_NONE
				? UINT64_MAX
				: observation_at(automaton->code, other->observation)->address;

		if (own > address)
			break;
		position = i + 1;
		other->is_idle |= own == address && other->kind == EVENT_CODE &&
				  other->nodes.first != MAP_NONE &&
				  node_at(automaton, other->nodes.first)->error_code != code;
	}

	struct event event = { .kind = EVENT_RESULT,
			       .ignore_cost = COST_IGNORE_CODE,
			       .is_error_code = true,
			       .nodes.first = MAP_NONE,
			       .compared.first = MAP_NONE,
			       .observation = MAP_NONE,
			       .block = block,
			       .result = code };

	g_array_insert_val(events->list, position, event);
	events->of_block[block].count++;
	array_each (uint32_t, later, events->blocks)
		events->of_block[*later].first += events->automaton->code->flow.order[*later] >
						  automaton->code->flow.order[block];
}

void error_codes_note(struct events *events)
{
	const struct observed_code *code = events->automaton->code;
	uint64_t value;

	if (!nodes_read_codes(events->automaton) || !observed_code_lifted(code))
		return;
	array_each (uint32_t, block, events->blocks)
		span_each (at, code->graph->code[*block].instructions)
			if (block_runs_straight_on(observed_block(code, *block)) &&
			    operation_loads_constant(&observed_code_lifted(code)->operations[at],
						     &value) &&
			    (int32_t)value < 0 && code_is_evidence(events, (int32_t)value, *block))
				event_insert(events, *block,
					     disassembly_at(code->graph->disassembly, at)->address,
					     (int32_t)value);
}
