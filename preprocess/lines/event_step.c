#include "preprocess/lines/event_step.h"

#include "preprocess/lines/likely_dominator.h"

/* The most events of a tail that two paths share. Longer ones are rare, and each costs a search. */
#define MAX_SHARED_EVENTS 12

struct forward_step {
	uint32_t index;
	const struct event *event;
	struct cost_to_go *ahead; /* for a branch */
	uint32_t count;
};

void states_doubt(struct aligner *aligner, const struct hypothesis *of, struct map_span states,
		  uint32_t event, enum certainty certainty)
{
	span_each (i, states) {
		uint32_t state = move_finder_state(&aligner->finder, i);

		state_at(aligner->automaton, state)->reached = true;
		if (state_is_reported(aligner->automaton, state))
			visit_add(&aligner->writer, of, (struct pending){ state, event },
				  certainty);
	}
}

static struct hypothesis hypothesis_moved(struct aligner *aligner, struct hypothesis from,
					  const struct move *move, uint32_t event)
{
	if (move->kind == MOVE_RESYNCHRONISES)
		from.passed_until = STATE_OUTSIDE;
	span_each (i, move->passed) {
		struct pending item = { move_finder_state(&aligner->finder, i), event };

		state_at(aligner->automaton, item.state)->reached |=
			move->kind != MOVE_AWAITS_BRANCH;
		if (!from.passed_until)
			pending_add(&aligner->writer, &from, item);
		else if (item.state == from.passed_until)
			from.passed_until = STATE_OUTSIDE;
	}
	from.picks &= move->kind == MOVE_IGNORES ||
		      (event != MAP_NONE && event_at(aligner->events, event)->kind <= EVENT_CODE &&
		       state_at(aligner->automaton, from.state)->node ==
			       state_at(aligner->automaton, move->state)->node);
	from.shared_events = 0;
	from.state = move->state;
	from.way = move->edge;
	from.awaits_branch = move->kind == MOVE_AWAITS_BRANCH;
	return from;
}

static struct moves moves_of(struct aligner *aligner, const struct forward_step *step,
			     const struct hypothesis *hypothesis)
{
	for (uint32_t i = aligner->latest_known[step->index]; i;) {
		const struct known_moves *known =
			&g_array_index(aligner->known, struct known_moves, i - 1);

		if (known->state == hypothesis->state && known->jumped == hypothesis->jumped &&
		    known->picks == hypothesis->picks)
			return known->found;
		i = known->next;
	}

	struct cost_to_go after =
		lookahead_after(aligner->lookahead, step->index, hypothesis->jumped);
	struct move_request request = { .event = step->event,
					.ignore_cost =
						event_ignore_cost(step->event, hypothesis->jumped),
					.ahead = step->ahead ?: &after,
					.count = step->count,
					.picks = hypothesis->picks };
	struct known_moves known = { .next = aligner->latest_known[step->index],
				     .state = hypothesis->state,
				     .jumped = hypothesis->jumped,
				     .picks = hypothesis->picks,
				     .found = moves_find(&aligner->finder, hypothesis->state,
							 &request) };

	aligner->latest_known[step->index] = array_append(aligner->known, &known) + 1;
	return known.found;
}

static const struct move *move_at(const struct aligner *aligner, uint32_t index)
{
	return &g_array_index(aligner->finder.moves, struct move, index);
}

/*
 * The code of a statement has run, and the likely moves do not pass that statement. With a store in
 * a loop, that is a round which the compiler made, so the rest of the round may have run too.
 */
static void event_doubt(struct aligner *aligner, const struct forward_step *step,
			const struct hypothesis *of)
{
	const struct automaton *automaton = aligner->automaton;

	if (step->event->nodes.first == MAP_NONE || step->event->kind == EVENT_HANDOVER)
		return;

	const struct automaton_node *node = node_at(automaton, step->event->nodes.first);

	while (!(node->facts->traits & NODE_REPORTED) && node->syntax->parent != MAP_NONE)
		node = node_in(automaton, node, node->syntax->parent);
	for (uint32_t state = node_begun(node); state != MAP_NONE;
	     state = state_straight_on(automaton, state)) {
		if (state_is_reported(automaton, state))
			visit_add(&aligner->writer, of, (struct pending){ state, step->index },
				  VISIT_DISAGREES);
		if (!step->event->has_store || node->syntax->loop == MAP_NONE)
			return;
	}
}

/*
 * Code that one path accounts for, and that another has no way to, is a tail that the two share.
 * The second is not running that statement, and keeps its state until it must have caught up.
 */
static bool hypothesis_shares_tail(struct aligner *aligner, const struct moves *found,
				   const struct hypothesis *hypothesis, bool is_named)
{
	const struct move *move = move_at(aligner, found->moves.first + found->moves.count - 1);

	for (; move->kind == MOVE_AWAITS_BRANCH; move--)
		;
	return move->kind == MOVE_RESYNCHRONISES && is_named &&
	       hypothesis->shared_events < MAX_SHARED_EVENTS &&
	       hypothesis->state != STATE_UNKNOWN && hypothesis->state != STATE_OUTSIDE &&
	       move->passed.count &&
	       !automaton_post_dominates(aligner->automaton,
					 move_finder_state(&aligner->finder, move->passed.first),
					 hypothesis->state);
}

/*
 * Whether the move takes a path from outside an inlined function past one of its tests, at a
 * dead end that is a join. That is more likely another copy's path into code that the two share.
 */
static bool move_enters_shared_tail(const struct aligner *aligner, const struct forward_step *step,
				    const struct hypothesis *from, const struct move *move)
{
	if (from->state != STATE_OUTSIDE || !instance_at(aligner->automaton, 0)->scope ||
	    !block_is_join(aligner->code, step->event->block) ||
	    observed_block(aligner->code, step->event->block)->edges.count)
		return false;
	span_each (i, move->passed)
		if (state_is_outcome(
			    state_at(aligner->automaton, move_finder_state(&aligner->finder, i))))
			return true;
	return false;
}

static void hypothesis_step(struct aligner *aligner, const struct forward_step *step,
			    struct hypothesis hypothesis, bool is_named)
{
	struct moves found = moves_of(aligner, step, &hypothesis);
	enum certainty certainty = VISIT_POSSIBLE;

	if (hypothesis_shares_tail(aligner, &found, &hypothesis, is_named)) {
		event_doubt(aligner, step, &hypothesis);
		hypothesis.shared_events++;
		for (hypothesis.way = 0; hypothesis.way < step->count; hypothesis.way++)
			hypothesis_add(&aligner->writer, aligner->next, hypothesis);
		return;
	}
	span_each (i, found.moves) {
		const struct move *move = move_at(aligner, i);

		if (move_enters_shared_tail(aligner, step, &hypothesis, move)) {
			states_doubt(aligner, &hypothesis, move->passed, step->index,
				     VISIT_DISAGREES);
			hypothesis_add(&aligner->writer, aligner->next,
				       hypothesis_moved(aligner, hypothesis,
							&(struct move){ .edge = move->edge,
									.state = move->state },
							step->index));
			continue;
		}
		if (move->kind == MOVE_RESYNCHRONISES)
			certainty = VISIT_DISAGREES;
		if (move->kind == MOVE_IGNORES && found.moves.count == step->count &&
		    (step->event->has_store ||
		     event_ignore_cost(step->event, hypothesis.jumped) >=
			     (found.is_lost ? COST_IGNORE_CODE : COST_IGNORE_MARKER)))
			event_doubt(aligner, step, &hypothesis);
		hypothesis_add(&aligner->writer, aligner->next,
			       hypothesis_moved(aligner, hypothesis, move, step->index));
	}
	states_doubt(aligner, &hypothesis, found.possible, step->index, certainty);
}

/* Where another account of the same paths fits the event, one that does not fit shares no tail. */
static void group_step(struct aligner *aligner, const struct forward_step *step, uint32_t first,
		       uint32_t end, bool is_named)
{
	bool fits = false;

	for (uint32_t i = first; i < end && !aligner_is_exhausted(aligner); i++)
		fits |= !hypothesis_at(aligner->now, i)->awaits_branch &&
			moves_of(aligner, step, hypothesis_at(aligner->now, i)).is_named;
	for (uint32_t i = first; i < end && !aligner_is_exhausted(aligner); i++) {
		struct hypothesis hypothesis = *hypothesis_at(aligner->now, i);

		if (hypothesis.awaits_branch)
			hypothesis_add(&aligner->writer, aligner->next, hypothesis);
		else
			hypothesis_step(aligner, step, hypothesis,
					is_named && (!fits || hypothesis.shared_events));
	}
}

/* The least cost, for each edge of a branch, of the hypotheses of a group that take it. */
static void group_least_costs(const GArray *set, uint32_t first, const struct forward_step *step,
			      uint32_t *least)
{
	uint32_t end = group_end(set, first);

	memset(least, UINT8_MAX, step->count * sizeof(*least));
	for (const struct hypothesis *each = hypothesis_at(set, first);
	     each < hypothesis_at(set, end); each++)
		if (!each->awaits_branch)
			least[each->way] = MIN(least[each->way],
					       cost_to_go_of(&step->ahead[each->way], each->state));
}

/* An outcome that awaited the branch takes each edge whose code fits it as well as any other. */
static void awaiting_resolve(struct aligner *aligner, const struct forward_step *step)
{
	const struct automaton *automaton = aligner->automaton;
	const GArray *now = aligner->now;
	g_autofree uint32_t *least = step ? g_new(uint32_t, step->count) : NULL;

	for (uint32_t i = 0; i < now->len; i++) {
		struct hypothesis hypothesis = *hypothesis_at(now, i);

		if (step &&
		    (i == 0 || !hypotheses_share_group(&hypothesis, hypothesis_at(now, i - 1))))
			group_least_costs(now, i, step, least);
		if (!hypothesis.awaits_branch) {
			hypothesis_add(&aligner->writer, aligner->next, hypothesis);
			continue;
		}

		const struct automaton_node *node =
			node_at(automaton, state_at(automaton, hypothesis.state)->node);
		uint32_t slack = node->outcomes.count > 2 ? COST_IGNORE_MARKER : COST_MARGIN;

		hypothesis.awaits_branch = false;
		for (hypothesis.way = 0; step && hypothesis.way < step->count; hypothesis.way++)
			if (cost_to_go_of(&step->ahead[hypothesis.way], hypothesis.state) <=
			    MIN(least[hypothesis.way], COST_DISAGREE - slack - 1) + slack)
				hypothesis_add(&aligner->writer, aligner->next, hypothesis);
	}
	sets_swap(aligner);
}

void event_step(struct aligner *aligner, uint32_t index)
{
	struct forward_step step = { index, event_at(aligner->events, index), NULL, 1 };
	struct map_span edges = observed_block(aligner->code, aligner->writer.block)->edges;
	g_autofree struct cost_to_go *ahead = NULL;
	bool is_named = false;

	if (step.event->kind == EVENT_BRANCH) {
		step.ahead = ahead = g_new(struct cost_to_go, step.count = edges.count);
		span_each (edge, edges)
			ahead[edge - edges.first] = lookahead_on_edge(aligner->lookahead, edge);
	}
	array_each (struct hypothesis, hypothesis, aligner->now) {
		hypothesis->jumped &= step.event->at_label;
		if (!hypothesis->awaits_branch && !aligner_is_exhausted(aligner))
			is_named |= moves_of(aligner, &step, hypothesis).is_named;
	}
	for (uint32_t first = 0, end; first < aligner->now->len; first = end)
		group_step(aligner, &step, first, end = group_end(aligner->now, first), is_named);
	sets_swap(aligner);
	if (aligner->automaton->has_untaken && step.event->kind >= EVENT_CALL)
		awaiting_resolve(aligner, step.ahead ? &step : NULL);
}

void select_step(struct aligner *aligner, const struct select *select)
{
	const struct automaton_node *node = node_at(aligner->automaton, select->node);
	g_autoptr(GArray) found = array_new(struct moves);

	array_each (struct hypothesis, each, aligner->now) {
		if (each->awaits_branch || each->shared_events ||
		    !automaton_post_dominates(aligner->automaton, node->last, each->state))
			return;
		array_add(struct moves, found, 0);

		struct moves *moves = &g_array_index(found, struct moves, found->len - 1);

		*moves = moves_to(&aligner->finder, each->state, node->last, each->picks);
		if (!moves->moves.count)
			return;
	}
	for (uint32_t i = 0; i < found->len; i++) {
		const struct moves *moves = &g_array_index(found, struct moves, i);

		hypothesis_add(&aligner->writer, aligner->next,
			       hypothesis_moved(aligner, *hypothesis_at(aligner->now, i),
						move_at(aligner, moves->moves.first),
						aligner->writer.event));
		states_doubt(aligner, hypothesis_at(aligner->now, i), moves->possible,
			     aligner->writer.event, VISIT_POSSIBLE);
	}
	sets_swap(aligner);
	hypotheses_settle(&aligner->writer, aligner->now);
	array_each (struct hypothesis, each, aligner->now)
		pending_doubt(&aligner->writer, each, VISIT_POSSIBLE);
	aligner->now->len = 0;
	for (uint32_t i = 0; found->len && i < node->outcomes.count; i++)
		hypothesis_add(&aligner->writer, aligner->now,
			       hypothesis_after_select(&aligner->writer, select,
						       node->outcomes.first + i));
}

void hypothesis_advance(struct aligner *aligner, struct hypothesis *hypothesis, uint32_t edge)
{
	struct cost_to_go ahead = lookahead_on_edge(aligner->lookahead, edge);
	uint32_t margin = hypothesis->picks ? COST_MARGIN_OF_SELECT : COST_MARGIN_AHEAD;
	uint32_t end = hypothesis->awaits_branch || hypothesis->shared_events
			       ? MAP_NONE
			       : likely_dominator_find(aligner->automaton, &ahead,
						       hypothesis->state, margin);

	/* A round of a loop that leaves no trace fits any code, and so does not making it. */
	if (end == MAP_NONE || moves_can_return(&aligner->finder, end, margin))
		return;

	struct moves found = moves_to(&aligner->finder, hypothesis->state, end, hypothesis->picks);

	if (!found.moves.count)
		return;
	states_doubt(aligner, hypothesis, found.possible, aligner->writer.event, VISIT_POSSIBLE);

	struct hypothesis moved = hypothesis_moved(
		aligner, *hypothesis, move_at(aligner, found.moves.first), aligner->writer.event);

	moved.picks = hypothesis->picks;
	moved.way = hypothesis->way;
	*hypothesis = moved;
}

void other_outcomes_doubt(struct aligner *aligner, const struct hypothesis *hypothesis)
{
	const struct automaton_state *at = state_at(aligner->automaton, hypothesis->state);

	if (at->node == MAP_NONE)
		return;
	span_each (outcome, node_at(aligner->automaton, at->node)->outcomes) {
		if (outcome == hypothesis->state)
			continue;
		if (state_is_reported(aligner->automaton, outcome))
			visit_add(&aligner->writer, hypothesis,
				  (struct pending){ outcome, MAP_NONE }, VISIT_POSSIBLE);
		states_doubt(aligner, hypothesis, moves_find_unseen(&aligner->finder, outcome),
			     MAP_NONE, VISIT_POSSIBLE);
	}
}
