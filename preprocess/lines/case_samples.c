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

/* The values of a switch's labels, and the position of the outcome that each leads to. */
struct case_labels {
	GArray *ranges, *outcomes;
	uint32_t fallback; /* for any other value, or MAP_NONE */
};

static bool labels_read(struct case_labels *labels, const struct automaton *automaton,
			const struct automaton_node *node)
{
	for (uint32_t i = 0; i < node->outcomes.count; i++) {
		const struct automaton_node *label = outcome_label(automaton, node, i);

		if (label &&
		    (label->syntax->kind != SYNTAX_ARM ||
		     !parsed_function_read_case(instance_at(automaton, node->instance)->function,
						label->syntax, labels->ranges)))
			return false;
		if (labels->ranges->len > MAX_RANGES)
			return false;
		if (labels->ranges->len == labels->outcomes->len)
			labels->fallback = MIN(labels->fallback, i);
		while (labels->outcomes->len < labels->ranges->len)
			g_array_append_val(labels->outcomes, i);
	}
	return true;
}

static struct case_sample labels_match(const struct case_labels *labels, int64_t value)
{
	for (uint32_t i = 0; i < labels->ranges->len; i++) {
		const struct value_range *range =
			&g_array_index(labels->ranges, struct value_range, i);

		if (value >= range->low && value <= range->high)
			return (struct case_sample){ .value = value,
						     .outcome = g_array_index(labels->outcomes,
									      uint32_t, i) };
	}
	return (struct case_sample){ .value = value,
				     .outcome = labels->fallback,
				     .is_default = true };
}

static void sample_add(GArray *samples, const struct case_labels *labels, int64_t value)
{
	struct case_sample sample = labels_match(labels, value);

	if (sample.outcome != MAP_NONE)
		array_append(samples, &sample);
}

uint32_t case_outcome_find(const struct automaton *automaton, const struct automaton_node *node,
			   int64_t value)
{
	g_autoptr(GArray) ranges = array_new(struct value_range);
	g_autoptr(GArray) outcomes = array_new(uint32_t);
	struct case_labels labels = { .ranges = ranges,
				      .outcomes = outcomes,
				      .fallback = MAP_NONE };

	return labels_read(&labels, automaton, node) ? labels_match(&labels, value).outcome
						     : MAP_NONE;
}

uint8_t case_samples_shared_bits(const GArray *samples)
{
	const struct case_sample *first = NULL;
	uint64_t differing = 0;

	array_each (const struct case_sample, sample, samples)
		if (!sample->is_default) {
			first = first ?: sample;
			differing |= (uint64_t)sample->value ^ (uint64_t)first->value;
		}
	return differing ? __builtin_ctzll(differing) : 0;
}

GArray *case_samples_choose(const struct automaton *automaton, const struct automaton_node *node)
{
	g_autoptr(GArray) ranges = array_new(struct value_range);
	g_autoptr(GArray) outcomes = array_new(uint32_t);
	struct case_labels labels = { .ranges = ranges,
				      .outcomes = outcomes,
				      .fallback = MAP_NONE };

	if (!labels_read(&labels, automaton, node))
		return NULL;

	GArray *samples = array_new(struct case_sample);

	array_each (struct value_range, range, ranges) {
		uint64_t low = range->low, high = range->high;

		sample_add(samples, &labels, (int64_t)(low - 1));
		sample_add(samples, &labels, range->low);
		if (high != low)
			sample_add(samples, &labels, range->high);
		sample_add(samples, &labels, (int64_t)(high + 1));
	}

	uint64_t stride = 1ULL << case_samples_shared_bits(samples);

	/* The holes of a table are a stride apart. */
	array_each (struct value_range, range, ranges)
		if (stride > 1 && range->low == range->high)
			sample_add(samples, &labels, (int64_t)(range->low + stride));
	return samples;
}
