#include "preprocess/lines/comparison_chains.h"

#include "preprocess/lines/comparisons.h"

/* Each gives three samples. */
#define MAX_CONDITIONS (MAX_CHAIN_SAMPLES / 3)

struct constant_comparison {
	uint32_t node;
	struct syntax_comparison text;
	struct map_span subject;
	int64_t number;
	int sign; /* -1 if the constant is on the left */
};

static bool constant_comparison_read(const struct automaton *automaton, uint32_t index,
				     struct constant_comparison *read)
{
	const struct automaton_node *node = node_at(automaton, index);
	const struct parsed_function *function = instance_at(automaton, node->instance)->function;
	struct value_range number = { 0 };

	if (node->syntax->kind != SYNTAX_CONDITION || node->outcomes.count != 2 ||
	    node->evidence & HAS_CALL || node->first_child != MAP_NONE)
		return false;
	span_each (i, node->syntax->tokens)
		if (token_is_one_of(statement_graph_token(function->graph, i), "= ++ -- += -="))
			return false;

	struct syntax_comparison text =
		statement_graph_comparison(function->graph, node->syntax->tokens);

	*read = (struct constant_comparison){
		.node = index, .text = text, .subject = text.left, .sign = 1
	};
	if (text.relation != COMPARISON_NONE) {
		const struct source_token *left =
			statement_graph_token(function->graph, text.left.first);

		if (left->kind == TOKEN_NUMERAL || left->kind == TOKEN_QUOTED) {
			read->subject = text.right;
			read->sign = -1;
		}
		if (!parsed_function_read_constant(
			    function, read->sign < 0 ? text.left : text.right, &number))
			return false;
	}
	read->number = number.low;
	return number.low == number.high && number.low > INT64_MIN && number.low < INT64_MAX;
}

static bool subjects_equal(const struct statement_graph *graph, struct map_span a,
			   struct map_span b)
{
	for (uint32_t i = 0; i < MIN(a.count, b.count); i++)
		if (!tokens_equal(statement_graph_token(graph, a.first + i),
				  statement_graph_token(graph, b.first + i)))
			return false;
	return a.count == b.count;
}

/* The condition that must be decided next after an outcome, with nothing done between; or MAP_NONE.
 */
static uint32_t condition_after(const struct automaton *automaton, uint32_t state, GArray *passed)
{
	const struct digraph *flow = &automaton->flow;
	uint32_t instance = node_at(automaton, state_at(automaton, state)->node)->instance;

	while (flow->next[state].count == 1 &&
	       flow->order[flow->neighbours[flow->next[state].first]] > flow->order[state]) {
		state = flow->neighbours[flow->next[state].first];

		uint32_t index = state_at(automaton, state)->node;
		const struct automaton_node *node =
			index == MAP_NONE ? NULL : node_at(automaton, index);

		if (!node || node->instance != instance ||
		    (node->syntax->kind != SYNTAX_CONDITION && node->syntax->kind != SYNTAX_TEST))
			break;
		if (passed)
			g_array_append_val(passed, state);
		if (node->syntax->kind == SYNTAX_CONDITION && state == node->last)
			return index;
	}
	return MAP_NONE;
}

static const struct constant_comparison *comparison_of(const GArray *comparisons, uint32_t node)
{
	array_each (const struct constant_comparison, comparison, comparisons)
		if (comparison->node == node)
			return comparison;
	return NULL;
}

static void sample_walk(const struct automaton *automaton, const GArray *comparisons,
			GArray *states, struct chain_sample *sample)
{
	sample->path.first = states->len;
	for (const struct constant_comparison *at =
		     (const struct constant_comparison *)comparisons->data;
	     at;) {
		bool holds =
			comparison_holds(&at->text, at->sign * COMPARE(sample->value, at->number));
		uint32_t outcome = node_at(automaton, at->node)->outcomes.first;

		outcome += (state_at(automaton, outcome)->role == STATE_TRUE) != holds;
		g_array_append_val(states, outcome);
		sample->path.count = states->len - sample->path.first;
		sample->is_nontrivial_constant |=
			sample->value == at->number && !number_may_be_boolean(at->number);
		at = comparison_of(comparisons, condition_after(automaton, outcome, states));
	}
	states->len = sample->path.first + sample->path.count;
}

static int sample_compare(const void *left, const void *right)
{
	return COMPARE(((const struct chain_sample *)left)->value,
		       ((const struct chain_sample *)right)->value);
}

static void sample_add(GArray *samples, int64_t value)
{
	array_each (struct chain_sample, sample, samples)
		if (sample->value == value)
			return;
	array_add(struct chain_sample, samples, .value = value);
}

struct comparison_chain *comparison_chain_new(const struct automaton *automaton, uint32_t node)
{
	struct constant_comparison first, next;

	/* The subject may call an inlined accessor. Later conditions need show no trace of it. */
	if (node_at(automaton, node)->has_unseen_call &&
	    node_at(automaton, node)->syntax->calls.count)
		return NULL;
	if (!constant_comparison_read(automaton, node, &first))
		return NULL;

	g_autoptr(GArray) comparisons = array_new(struct constant_comparison);

	array_append(comparisons, &first);
	for (uint32_t i = 0; i < comparisons->len; i++)
		span_each (outcome,
			   node_at(automaton,
				   g_array_index(comparisons, struct constant_comparison, i).node)
				   ->outcomes) {
			uint32_t after = condition_after(automaton, outcome, NULL);

			if (after != MAP_NONE && comparisons->len < MAX_CONDITIONS &&
			    !comparison_of(comparisons, after) &&
			    constant_comparison_read(automaton, after, &next) &&
			    subjects_equal(node_graph(automaton, node_at(automaton, node)),
					   first.subject, next.subject))
				array_append(comparisons, &next);
		}
	if (comparisons->len < 2)
		return NULL;

	struct comparison_chain *chain = g_new(struct comparison_chain, 1);

	*chain = (struct comparison_chain){ .conditions = array_new(uint32_t),
					    .samples = array_new(struct chain_sample),
					    .states = array_new(uint32_t) };
	array_each (struct constant_comparison, comparison, comparisons) {
		array_append(chain->conditions, &comparison->node);
		for (int order = -1; order <= 1; order++)
			sample_add(chain->samples, comparison->number + order);
	}
	g_array_sort(chain->samples, sample_compare);
	array_each (struct chain_sample, sample, chain->samples)
		sample_walk(automaton, comparisons, chain->states, sample);
	return chain;
}

void comparison_chain_free(struct comparison_chain *chain)
{
	g_array_unref(chain->conditions);
	g_array_unref(chain->samples);
	g_array_unref(chain->states);
	g_free(chain);
}
