#include "preprocess/lines/alignment.h"

#include "preprocess/lines/costs.h"
#include "preprocess/lines/hypotheses.h"
#include "preprocess/lines/likely_dominator.h"
#include "preprocess/lines/lookahead.h"
#include "preprocess/lines/state_costs.h"
#include "preprocess/lines/transitions.h"

/* A loop's states settle in two sweeps as a rule, and each level of nesting may add one. */
#define MAX_SWEEPS 8

/* The most events of a tail that two paths share. Longer ones are rare, and each costs a search. */
#define MAX_SHARED_EVENTS 12

/*
 * The budget for each event. Ordinary code needs under a tenth of it, but in an interpreter's loop
 * every arm is near every other, so that a search may visit them all.
 */
#define MAX_EXPANSIONS_PER_EVENT 4000
#define EXPANSIONS_PER_STATE 8
#define MAX_VISITS_PER_EVENT 4000
#define MIN_EVENTS_BUDGETED 1000

/* What was found for one event. It serves in every sweep, until the costs change. */
struct known_moves {
	uint32_t next; /* 1 + the index of another of that event, or 0 */
	uint32_t state;
	bool jumped, picks;
	struct moves found;
};

struct aligner {
	struct events *events;
	struct automaton *automaton;
	const struct observed_code *code;
	struct lookahead *lookahead;
	struct move_finder finder;
	struct visit_writer writer;
	GArray *now, *next; /* struct hypothesis, with each group together */
	GArray *known;
	uint32_t *latest_known;	  /* by event: as `next` */
	GArray *saved;		  /* struct hypothesis */
	struct map_span *on_edge; /* in `saved`, from the machine function's first edge */
	GHashTable *looping;	  /* from an edge that closes a loop to its hypotheses so far */
	bool is_settled;	  /* no loop has gained a state in this sweep */
};

/* Whether the search has taken more time or memory than ordinary code of this size could. */
static bool aligner_is_exhausted(const struct aligner *aligner)
{
	uint64_t events = MAX(aligner->events->list->len, MIN_EVENTS_BUDGETED);

	return aligner->finder.search.expansions >
		       events * MAX(MAX_EXPANSIONS_PER_EVENT,
				    EXPANSIONS_PER_STATE * aligner->automaton->states->len) ||
	       aligner->writer.visits->len +
			       (aligner->writer.pending->len + aligner->finder.states->len) / 4 >
		       events * MAX_VISITS_PER_EVENT;
}

static void states_doubt(struct aligner *aligner, const struct hypothesis *of,
			 struct map_span states, uint32_t event, enum certainty certainty)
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

struct forward_step {
	uint32_t index;
	const struct event *event;
	struct cost_to_go *ahead; /* for a branch */
	uint32_t count;
};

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

static void sets_swap(struct aligner *aligner)
{
	GArray *old = aligner->now;

	aligner->now = aligner->next;
	aligner->next = old;
	old->len = 0;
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

static void event_step(struct aligner *aligner, uint32_t index)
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

static struct map_span *edge_saved(const struct aligner *aligner, uint32_t edge)
{
	return &aligner->on_edge[edge - observed_block(aligner->code, 0)->edges.first];
}

/* Whether every way into the block has the same groups in the same states, as after an `if`. */
static bool in_edges_agree(const struct aligner *aligner, struct map_span in_edges)
{
	const struct observed_code *code = aligner->code;
	struct map_span first = *edge_saved(aligner, code->graph->in_edges[in_edges.first]);

	span_each (i, in_edges) {
		uint32_t edge = code->graph->in_edges[i];
		struct map_span saved = *edge_saved(aligner, edge);

		if (!aligner->events->covers[edge_source(code, edge)] ||
		    edge_closes_loop(code, edge) || saved.count != first.count)
			return false;
		for (uint32_t j = 0; j < saved.count; j++) {
			const struct hypothesis *a = hypothesis_at(aligner->saved, first.first + j);
			const struct hypothesis *b = hypothesis_at(aligner->saved, saved.first + j);

			if (b->group == MAP_NONE || b->is_straight || b->pending.count ||
			    a->group != b->group || a->state != b->state ||
			    a->passed_until != b->passed_until || a->picks != b->picks)
				return false;
		}
	}
	return true;
}

/* Whether the code after the edge fits each path that takes it. */
static bool edge_paths_fit(const struct aligner *aligner, uint32_t edge)
{
	struct cost_to_go ahead = lookahead_on_edge(aligner->lookahead, edge);

	span_each (i, *edge_saved(aligner, edge))
		if (cost_to_go_of(&ahead, hypothesis_at(aligner->saved, i)->state) >= COST_DISAGREE)
			return false;
	return true;
}

static void edge_arrive(struct aligner *aligner, uint32_t edge, bool is_join)
{
	const struct observed_code *code = aligner->code;
	struct hypothesis fresh = { .group = is_join ? edge : MAP_NONE,
				    .state = STATE_OUTSIDE,
				    .jumped = edge_may_skip_markers(code, edge),
				    .is_straight = true };
	GArray *looping = g_hash_table_lookup(aligner->looping, GUINT_TO_POINTER(edge));

	if (!aligner->events->covers[edge_source(code, edge)]) {
		hypothesis_add(&aligner->writer, aligner->now, fresh);
	} else if (edge_closes_loop(code, edge)) {
		for (uint32_t i = 0; looping && i < looping->len; i++) {
			fresh.state = hypothesis_at(looping, i)->state;
			fresh.passed_until = hypothesis_at(looping, i)->passed_until;
			hypothesis_add(&aligner->writer, aligner->now, fresh);
		}
	} else {
		bool keeps_groups = is_join && edge_paths_fit(aligner, edge);

		span_each (i, *edge_saved(aligner, edge)) {
			struct hypothesis hypothesis = *hypothesis_at(aligner->saved, i);

			if (is_join && (hypothesis.group == MAP_NONE || !hypothesis.is_straight)) {
				hypothesis.via = hypothesis.group & FROM_OUTSIDE || !keeps_groups
							 ? 0
							 : hypothesis.group + 1;
				hypothesis.group = edge;
				hypothesis.is_straight = true;
			}
			hypothesis.jumped = fresh.jumped;
			hypothesis.way = 0;
			hypothesis_add(&aligner->writer, aligner->now, hypothesis);
		}
	}
}

static void block_arrive(struct aligner *aligner)
{
	const struct observed_code *code = aligner->code;
	uint32_t block = aligner->writer.block;
	struct map_span in_edges = code->graph->code[block].in_edges;
	bool is_open = block == 0 || observed_block(code, block)->flags & BLOCK_OPEN_IN;

	aligner->now->len = 0;
	if (is_open)
		array_add(struct hypothesis, aligner->now,
			  .group = in_edges.count ? FROM_OUTSIDE | block : MAP_NONE,
			  .state = block ? STATE_UNKNOWN : aligner->automaton->start,
			  .is_straight = true);
	if (!is_open && in_edges.count > 1 && in_edges_agree(aligner, in_edges))
		edge_arrive(aligner, code->graph->in_edges[in_edges.first], false);
	else
		span_each (i, in_edges)
			edge_arrive(aligner, code->graph->in_edges[i], block_is_join(code, block));
}

static void loop_note(struct aligner *aligner, uint32_t edge, const struct hypothesis *taking)
{
	GArray *states = g_hash_table_lookup(aligner->looping, GUINT_TO_POINTER(edge));

	if (!states) {
		states = array_new(struct hypothesis);
		g_hash_table_insert(aligner->looping, GUINT_TO_POINTER(edge), states);
	}
	array_each (struct hypothesis, known, states)
		if (known->state == taking->state && known->passed_until == taking->passed_until)
			return;
	array_append(states, taking);
	aligner->is_settled = false;
}

/* Moves on as far as the code after the edge makes certain, while the path's group is still known.
 */
static void hypothesis_advance(struct aligner *aligner, struct hypothesis *hypothesis,
			       uint32_t edge)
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

/* Whether every way to the block comes through the join where the path got its group. */
static bool group_dominates(const struct observed_code *code, const struct hypothesis *hypothesis,
			    uint32_t block)
{
	return !(hypothesis->group & FROM_OUTSIDE) &&
	       digraph_dominates(&code->flow, edge_target(code, hypothesis->group), block);
}

static void edge_depart(struct aligner *aligner, uint32_t edge, uint32_t way)
{
	const struct observed_code *code = aligner->code;
	uint32_t from = aligner->writer.block, to = edge_target(code, edge);
	bool ends = edge_closes_loop(code, edge) || !aligner->events->covers[to];
	GArray *taking = aligner->next;

	array_each (struct hypothesis, hypothesis, aligner->now)
		if (hypothesis->way == way &&
		    (!hypothesis->awaits_branch || block_continuation(code, from) == to))
			array_append(taking, hypothesis);
	aligner->writer.block = to;
	aligner->writer.edge = edge;
	if (ends || block_is_join(code, to)) {
		hypotheses_settle(&aligner->writer, taking);
		array_each (struct hypothesis, hypothesis, taking)
			if (ends || !hypothesis->is_straight) {
				if (hypothesis->group != MAP_NONE &&
				    (ends || !group_dominates(code, hypothesis, to)))
					hypothesis_advance(aligner, hypothesis, edge);
				hypothesis_pass_ahead(&aligner->writer, hypothesis);
			}
		hypotheses_settle(&aligner->writer, taking);
	}
	array_each (struct hypothesis, hypothesis, taking) {
		if (ends)
			pending_doubt(&aligner->writer, hypothesis, VISIT_POSSIBLE);
		if (edge_closes_loop(code, edge))
			loop_note(aligner, edge, hypothesis);
	}
	*edge_saved(aligner, edge) = (struct map_span){ aligner->saved->len, taking->len };
	g_array_append_vals(aligner->saved, taking->data, taking->len);
	taking->len = 0;
	aligner->writer.block = from;
	aligner->writer.edge = MAP_NONE;
}

/* Whether the path may end in the block at a point that no event has fixed. */
static bool block_ends_unseen(const struct aligner *aligner, const struct event *last)
{
	const struct map_block *block = observed_block(aligner->code, aligner->writer.block);

	if (aligner->code->unwinds[aligner->writer.block])
		return false;
	return (block->flags & BLOCK_OPEN_OUT &&
		!(last && last->is_outside && !block->edges.count)) ||
	       (!block->edges.count &&
		(!last || (!last->is_outside && last->ignore_cost != COST_IGNORE_CALL)));
}

/* Forgets by which edge each path came, where keeping them apart would take too long. */
static void hypotheses_limit(struct aligner *aligner)
{
	if (!hypotheses_are_many(aligner->now))
		return;
	array_each (struct hypothesis, each, aligner->now)
		hypothesis_pass_ahead(&aligner->writer, each);
	hypotheses_settle(&aligner->writer, aligner->now);
	array_each (struct hypothesis, each, aligner->now) {
		struct hypothesis merged = *each;

		pending_doubt(&aligner->writer, each, VISIT_POSSIBLE);
		merged.pending.count = 0;
		merged.group = MAP_NONE;
		merged.via = 0;
		hypothesis_add(&aligner->writer, aligner->next, merged);
	}
	sets_swap(aligner);
}

/* A visit can depend on two edges only if nothing but joins lies between the later one and it. */
static void straight_run_end(struct aligner *aligner)
{
	bool has_via = false;

	array_each (struct hypothesis, each, aligner->now)
		has_via |= each->via;
	if (has_via) {
		array_each (struct hypothesis, each, aligner->now)
			if (each->via) {
				struct map_span edges =
					observed_block(aligner->code, aligner->writer.block)->edges;
				if (edges.count)
					hypothesis_advance(aligner, each, edges.first + each->way);
				hypothesis_pass_ahead(&aligner->writer, each);
			}
		hypotheses_settle(&aligner->writer, aligner->now);
	}
	array_each (struct hypothesis, each, aligner->now) {
		each->is_straight = false;
		each->via = 0;
		if (has_via)
			hypothesis_add(&aligner->writer, aligner->next, *each);
	}
	if (has_via)
		sets_swap(aligner);
}

/* Parts the paths at a select, if all must be about to decide its condition. */
static void select_step(struct aligner *aligner, const struct select *select)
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

/* A conditional tail call has no edge for the outcome that leaves, which may be any other. */
static void other_outcomes_doubt(struct aligner *aligner, const struct hypothesis *hypothesis)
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

static void block_align(struct aligner *aligner, uint32_t index)
{
	const struct map_block *block = observed_block(aligner->code, index);
	struct map_span span = aligner->events->of_block[index];
	const struct select *select = aligner->events->selects[index];
	const struct event *last = NULL;

	aligner->writer.block = index;
	aligner->writer.event = MAP_NONE;
	block_arrive(aligner);
	hypotheses_limit(aligner);
	for (uint32_t i = span.first;; i++) {
		for (; select && select->position <= i; select = select->next)
			select_step(aligner, select);
		if (i == span.first + span.count)
			break;
		array_each (struct hypothesis, hypothesis, aligner->now)
			hypothesis->picks |= event_at(aligner->events, i)->picks;
		if (event_at(aligner->events, i)->is_idle)
			continue;
		last = event_at(aligner->events, aligner->writer.event = i);
		event_step(aligner, i);
		if (aligner->now->len > 1)
			hypotheses_settle(&aligner->writer, aligner->now);
		if (last->kind != EVENT_BRANCH)
			hypotheses_limit(aligner);
	}
	hypotheses_settle(&aligner->writer, aligner->now);
	array_each (struct hypothesis, hypothesis, aligner->now) {
		if (block->end == END_CALLS || !block->edges.count)
			pending_doubt(&aligner->writer, hypothesis,
				      block->edges.count ? VISIT_EARLY : VISIT_POSSIBLE);
		if (block_ends_unseen(aligner, last) && hypothesis->state != STATE_OUTSIDE)
			states_doubt(aligner, hypothesis,
				     moves_find_unseen(&aligner->finder, hypothesis->state),
				     MAP_NONE, VISIT_POSSIBLE);
		if (block->end == END_BRANCHES && block->flags & BLOCK_OPEN_OUT)
			other_outcomes_doubt(aligner, hypothesis);
	}
	if (!block_runs_straight_on(block))
		straight_run_end(aligner);
	span_each (edge, block->edges)
		edge_depart(aligner, edge, edge - block->edges.first);
}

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
				block_align(aligner, *block);
	}
}

/* Whether any path is sure of the first statement that an outcome leads to. */
static bool arm_is_sure(const struct automaton *automaton, uint32_t state)
{
	const struct digraph *flow = &automaton->flow;

	while (!state_is_reported(automaton, state)) {
		if (flow->next[state].count != 1 ||
		    flow->order[flow->neighbours[flow->next[state].first]] <= flow->order[state])
			return true;
		state = flow->neighbours[flow->next[state].first];
	}
	return state_at(automaton, state)->is_sure;
}

/* Whether it is a case under an `#if` of which nothing has code. */
static bool arm_may_be_excluded(const struct automaton *automaton, uint32_t outcome)
{
	uint32_t next = state_straight_on(automaton, outcome);
	uint32_t index = next == MAP_NONE ? next : state_at(automaton, next)->node;

	return index != MAP_NONE && node_kind(automaton, index) == SYNTAX_ARM &&
	       node_at(automaton, index)->syntax->flags & SYNTAX_MAY_BE_EXCLUDED;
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
				!arm_may_be_excluded(automaton, outcome) &&
				(!state_at(automaton, outcome)->reached ||
				 (node->outcomes.count > 2 && !arm_is_sure(automaton, outcome)));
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
		if (node->facts->traits & NODE_TESTS_LOOP && node->outcomes.count &&
		    node->syntax->loop != MAP_NONE &&
		    !(node->evidence & (USES_BRANCH | HAS_BRANCH)) &&
		    !node_is_constant(automaton, node))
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
