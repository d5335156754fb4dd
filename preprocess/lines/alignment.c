#include "preprocess/lines/alignment.h"

#include "preprocess/lines/block_step.h"
#include "preprocess/lines/state_costs.h"

/* A loop's states settle in two sweeps as a rule, and each level of nesting may add one. */
#define MAX_SWEEPS 8

static void sweeps_run(struct aligner *aligner)
{
	g_hash_table_remove_all(aligner->looping);
	aligner->known->len = aligner->finder.moves->len = aligner->finder.states->len = 0;
	memset(aligner->latest_known, 0, aligner->events->list->len * sizeof(uint32_t));
	aligner->is_settled = false;
	for (int sweep = 0;
	     sweep < MAX_SWEEPS && !aligner->is_settled && !aligner_is_exhausted(aligner);
	     sweep++) {
		aligner->is_settled = true;
		aligner->writer.visits->len = aligner->writer.pending->len = aligner->saved->len =
			0;
		array_each (uint32_t, block, aligner->events->blocks)
			if (!aligner_is_exhausted(aligner) &&
			    !block_fails_stack_check(aligner->code, *block))
				block_step(aligner, *block);
	}
}

/* Whether any path is sure of the first statement that an outcome leads to. */
static bool arm_is_sure(const struct automaton *automaton, uint32_t state)
{
	while (state != MAP_NONE && !state_is_reported(automaton, state))
		state = state_straight_on(automaton, state);
	return state == MAP_NONE || state_at(automaton, state)->is_sure;
}

/* Whether it is a case under an `#if` of which nothing has code. */
static bool arm_may_be_excluded(const struct automaton *automaton, uint32_t outcome)
{
	uint32_t next = state_straight_on(automaton, outcome);
	uint32_t index = next == MAP_NONE ? next : state_at(automaton, next)->node;

	return index != MAP_NONE && node_kind(automaton, index) == SYNTAX_ARM &&
	       node_at(automaton, index)->syntax->flags & SYNTAX_MAY_BE_EXCLUDED;
}

static bool outcome_is_untaken(const struct automaton *automaton, const struct automaton_node *node,
			       uint32_t outcome)
{
	if (state_at(automaton, outcome)->is_ruled_out || arm_may_be_excluded(automaton, outcome))
		return false;
	return !state_at(automaton, outcome)->reached ||
	       (node->outcomes.count > 2 && !arm_is_sure(automaton, outcome));
}

/* An outcome that the code has no way to is dead, or its test was merged with another. */
static bool untaken_outcomes_find(struct automaton *automaton)
{
	array_each (struct automaton_node, node, automaton->nodes) {
		bool any_reached = false;

		span_each (outcome, node->outcomes)
			any_reached |= state_at(automaton, outcome)->reached;
		if (!any_reached || node->has_known_cases ||
		    node_is_constant(automaton, node_at(automaton, node->decides_for)))
			continue;
		span_each (outcome, node->outcomes)
			automaton->has_untaken |= state_at(automaton, outcome)->is_untaken =
				outcome_is_untaken(automaton, node, outcome);
	}
	return automaton->has_untaken;
}

/* The first run shows which tests have a branch and which statements have code. The second uses
 * that. */
static void aligner_run(struct aligner *aligner)
{
	automaton_set_costs(aligner->automaton, false);
	aligner->lookahead = lookahead_new(aligner->events);
	sweeps_run(aligner);

	if (aligner_is_exhausted(aligner)) {
		lookahead_free(aligner->lookahead);
		return;
	}

	bool has_untaken = untaken_outcomes_find(aligner->automaton);
	bool costs_changed = automaton_set_costs(aligner->automaton, true);

	if (costs_changed) {
		lookahead_free(aligner->lookahead);
		aligner->lookahead = lookahead_new(aligner->events);
	}
	if (has_untaken || costs_changed) {
		array_each (struct automaton_node, node, aligner->automaton->nodes)
			node->evidence &= ~LOOP_IS_INEXACT;
		sweeps_run(aligner);
	}
	lookahead_free(aligner->lookahead);
}

/* A loop whose test has no branch was unrolled whole, and its rounds are hard to tell apart. */
static void unrolled_loops_note(struct automaton *automaton)
{
	array_each (struct automaton_node, node, automaton->nodes)
		if (node->outcomes.count && node->syntax->loop != MAP_NONE &&
		    loop_test_has_no_branch(automaton, node))
			node_at(automaton, instance_at(automaton, node->instance)->first_node +
						   node->syntax->loop)
				->evidence |= LOOP_IS_INEXACT;
}

GArray *alignment_run(struct events *events)
{
	const struct observed_code *code = events->automaton->code;
	struct map_span last = observed_block(code, code->block_count - 1)->edges;
	g_autoptr(GArray) now = array_new(struct hypothesis);
	g_autoptr(GArray) next = array_new(struct hypothesis);
	g_autoptr(GArray) saved = array_new(struct hypothesis);
	g_autoptr(GArray) pending = array_new(struct pending);
	g_autoptr(GArray) known = array_new(struct known_moves);
	g_autoptr(GArray) sure = array_new(struct map_span);
	g_autoptr(GHashTable) looping =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	g_autofree struct map_span *on_edge =
		g_new0(struct map_span,
		       last.first + last.count - observed_block(code, 0)->edges.first + 1);
	g_autofree uint32_t *latest_known = g_new(uint32_t, events->list->len + 1);
	struct aligner aligner = { .events = events,
				   .automaton = events->automaton,
				   .code = code,
				   .writer = { .automaton = events->automaton,
					       .code = code,
					       .visits = array_new(struct state_visit),
					       .pending = pending,
					       .sure = sure,
					       .edge = MAP_NONE },
				   .now = now,
				   .next = next,
				   .known = known,
				   .latest_known = latest_known,
				   .saved = saved,
				   .on_edge = on_edge,
				   .looping = looping };

	move_finder_init(&aligner.finder, events->automaton);
	aligner_run(&aligner);
	unrolled_loops_note(events->automaton);
	if (aligner_is_exhausted(&aligner))
		g_clear_pointer(&aligner.writer.visits, g_array_unref);
	move_finder_clear(&aligner.finder);
	return aligner.writer.visits;
}
