#include "preprocess/lines/case_samples.h"

/* The work for a switch grows with the square of this. */
#define MAX_RANGES 1024

/* The label that an outcome leads to, or NULL if it is that no case matches. */
static const struct automaton_node *outcome_label(const struct automaton *automaton,
						  const struct automaton_node *node,
						  uint32_t position)
{
	const struct statement_graph *graph = node_graph(automaton, node);

	span_each (i, node->syntax->edges) {
		const struct syntax_edge *edge =
			&g_array_index(graph->edges, struct syntax_edge, i);

		if (edge->kind != SYNTAX_EDGE_EXCEPTION && !position-- &&
		    edge->kind == SYNTAX_EDGE_CASE)
			return node_at(automaton,
				       instance_at(automaton, node->instance)->first_node +
					       edge->to);
	}
	return NULL;
}

static void sample_add(GArray *samples, int64_t value, const GArray *ranges, const GArray *outcomes,
		       uint32_t fallback)
{
	for (uint32_t i = 0; i < ranges->len; i++) {
		const struct value_range *range = &g_array_index(ranges, struct value_range, i);

		if (value >= range->low && value <= range->high) {
			array_add(struct case_sample, samples, .value = value,
				  .outcome = g_array_index(outcomes, uint32_t, i));
			return;
		}
	}
	if (fallback != MAP_NONE)
		array_add(struct case_sample, samples, .value = value, .outcome = fallback,
			  .is_default = true);
}

GArray *case_samples_choose(const struct automaton *automaton, const struct automaton_node *node)
{
	g_autoptr(GArray) ranges = array_new(struct value_range);
	g_autoptr(GArray) outcomes = array_new(uint32_t);
	uint32_t fallback = MAP_NONE;

	for (uint32_t i = 0; i < node->outcomes.count; i++) {
		const struct automaton_node *label = outcome_label(automaton, node, i);

		if (label &&
		    (label->syntax->kind != SYNTAX_ARM ||
		     !parsed_function_read_case(instance_at(automaton, node->instance)->function,
						label->syntax, ranges)))
			return NULL;
		if (ranges->len > MAX_RANGES)
			return NULL;
		if (ranges->len == outcomes->len)
			fallback = MIN(fallback, i);
		while (outcomes->len < ranges->len)
			g_array_append_val(outcomes, i);
	}

	GArray *samples = array_new(struct case_sample);

	array_each (struct value_range, range, ranges) {
		uint64_t low = range->low, high = range->high;

		sample_add(samples, (int64_t)(low - 1), ranges, outcomes, fallback);
		sample_add(samples, range->low, ranges, outcomes, fallback);
		if (high != low)
			sample_add(samples, range->high, ranges, outcomes, fallback);
		sample_add(samples, (int64_t)(high + 1), ranges, outcomes, fallback);
	}
	return samples;
}
