#include "preprocess/lines/transitions.h"

/* Each doubles the ways that are followed after a branch. */
#define MAX_FORKS 3

struct candidate {
	uint32_t state, next, cost;
	bool is_plain; /* the source goes straight on to the statement that the event names */
};

void move_finder_init(struct move_finder *finder, struct automaton *automaton)
{
	*finder = (struct move_finder){ .automaton = automaton,
					.moves = array_new(struct move),
					.states = array_new(uint32_t),
					.candidates = array_new(struct candidate),
					.ways = array_new(struct way) };
	state_search_init(&finder->search, automaton);
}

void move_finder_clear(struct move_finder *finder)
{
	state_search_clear(&finder->search);
	g_array_unref(finder->moves);
	g_array_unref(finder->states);
	g_array_unref(finder->candidates);
	g_array_unref(finder->ways);
}

/* In a merged test the first operand that fits stands for those that it leads to for nothing. */
static uint32_t branch_try(struct move_finder *finder, const struct move_request *request,
			   uint32_t state)
{
	const struct automaton *automaton = finder->automaton;
	struct search_label *labels = finder->search.labels, *label = &labels[state];
	uint32_t node = state_at(automaton, state)->node, named = request->event->nodes.first;
	bool is_merged = node != MAP_NONE && named != MAP_NONE &&
			 node_at(automaton, node)->evidence & IS_MERGED &&
			 nodes_share_branches(automaton, node, named);

	label->is_absorbed = is_merged && label->parent != MAP_NONE &&
			     labels[label->parent].is_absorbed &&
			     labels[label->parent].cost == label->cost;
	if (label->is_absorbed)
		return COST_IMPOSSIBLE;

	uint32_t cost = branch_match(automaton, request->event, state, request->ahead,
				     request->count, NULL);

	label->is_absorbed = is_merged && cost < COST_IMPOSSIBLE;
	return label->cost + cost;
}

/* Gives the cost of accounting for the event at a state, with that of getting there. */
static uint32_t candidate_try(struct move_finder *finder, const struct move_request *request,
			      uint32_t state)
{
	const struct automaton *automaton = finder->automaton;
	const struct automaton_state *at = state_at(automaton, state);
	struct search_label *label = &finder->search.labels[state];
	const struct event *event = request->event;
	uint32_t next = state, cost;
	bool is_absorbed = label->parent != MAP_NONE &&
			   finder->search.labels[label->parent].is_absorbed &&
			   node_range_holds(event->nodes, at->node) &&
			   state != node_at(automaton, event->nodes.first)->before;

	label->is_absorbed = is_absorbed;
	if (event->kind == EVENT_BRANCH)
		return branch_try(finder, request, state);
	cost = event_match(automaton, event, state, &next);
	if (cost >= COST_IMPOSSIBLE ||
	    (is_absorbed && (next == state || !state_at(automaton, next)->cost)))
		return COST_IMPOSSIBLE;
	label->is_absorbed |= !cost && node_range_holds(event->nodes, at->node);
	return label->cost + cost + cost_to_go_of(request->ahead, next);
}

/* Whether the event is a marker or a call that the state accounts for just as the line table has
 * it. */
static bool state_is_named(const struct automaton *automaton, const struct move_request *request,
			   uint32_t state)
{
	const struct event *event = request->event;
	uint32_t next;

	return (event->kind == EVENT_MARKER || event->kind == EVENT_CALL) &&
	       request->ignore_cost >= COST_IGNORE_MARKER && event->nodes.first != MAP_NONE &&
	       state_at(automaton, state)->node == event->nodes.first &&
	       event_match(automaton, event, state, &next) == 0;
}

/* Finds the candidates that can be within the margin, and gives the least cost up to `limit`. */
static uint32_t candidates_find(struct move_finder *finder, const struct move_request *request,
				uint32_t limit)
{
	bool has_plain = false;

	finder->candidates->len = 0;
	for (uint32_t state;
	     (state = state_search_next(&finder->search,
					MIN(limit + COST_MARGIN, COST_DISAGREE))) != MAP_NONE;) {
		uint32_t cost = candidate_try(finder, request, state);
		bool is_plain = !has_plain && !finder->search.level && cost < COST_IMPOSSIBLE &&
				state_is_named(finder->automaton, request, state);

		if (cost <= limit + COST_MARGIN || is_plain)
			array_add(struct candidate, finder->candidates, .state = state,
				  .cost = cost, .is_plain = is_plain);
		has_plain |= is_plain;
		limit = MIN(limit, cost);
	}
	return limit;
}

/* A copy of the span with one more state, unless it can grow in place. */
static struct map_span passed_extend(struct move_finder *finder, struct map_span passed,
				     uint32_t state)
{
	struct map_span before = passed;

	if (passed.first + passed.count != finder->states->len) {
		passed.first = finder->states->len;
		span_each (i, before)
			array_add(uint32_t, finder->states, move_finder_state(finder, i));
	}
	g_array_append_val(finder->states, state);
	passed.count++;
	return passed;
}

/* Adds a move that passes some states, and then enters one more unless that is MAP_NONE. */
static void move_add(struct move_finder *finder, struct move move, uint32_t last)
{
	if (last != MAP_NONE)
		move.passed = passed_extend(finder, move.passed, last);
	array_append(finder->moves, &move);
}

static void untaken_offer(struct move_finder *finder, struct map_span passed, uint32_t outcome)
{
	const struct automaton *automaton = finder->automaton;

	if (!state_is_outcome(state_at(automaton, outcome)))
		return;
	span_each (other, node_at(automaton, state_at(automaton, outcome)->node)->outcomes)
		if (other != outcome && state_at(automaton, other)->is_untaken)
			move_add(finder,
				 (struct move){ .kind = MOVE_AWAITS_BRANCH,
						.state = other,
						.passed = passed },
				 other);
}

/*
 * A branch may also stand for the tests that follow it with no code between, as when a chain of
 * them is made a switch. `forks` is how many more of those may be followed both ways.
 */
static void later_untaken_offer(struct move_finder *finder, uint32_t state, struct map_span passed,
				int forks)
{
	const struct automaton *automaton = finder->automaton;
	const struct digraph *flow = &automaton->flow;
	uint32_t ways[2], count;

	for (;; state = ways[0]) {
		count = 0;
		span_each (i, flow->next[state]) {
			const struct automaton_state *after =
				state_at(automaton, flow->neighbours[i]);

			if (after->is_untaken || after->cost || after->role == STATE_HIDDEN_JUMP)
				continue;
			if (count == G_N_ELEMENTS(ways) ||
			    arc_goes_back(automaton, state, flow->neighbours[i]))
				return;
			ways[count++] = flow->neighbours[i];
		}
		if (!count ||
		    (count > 1 && (!forks-- || !state_is_outcome(state_at(automaton, ways[1])))))
			return;
		if (count > 1)
			later_untaken_offer(finder, ways[1], passed_extend(finder, passed, ways[1]),
					    forks);
		untaken_offer(finder, passed, ways[0]);
		passed = passed_extend(finder, passed, ways[0]);
	}
}

static void branch_moves_add(struct move_finder *finder, const struct move_request *request,
			     uint32_t state, struct map_span passed)
{
	const struct automaton *automaton = finder->automaton;
	GArray *ways = finder->ways;

	ways->len = 0;
	branch_match(automaton, request->event, state, request->ahead, request->count, ways);
	array_each (struct way, way, ways) {
		bool decides = state_is_outcome(state_at(automaton, way->state));
		struct map_span before = passed;

		for (uint32_t i = 0; i < way->before_count; i++)
			before = passed_extend(finder, before, way->before[i]);
		move_add(finder,
			 (struct move){ .edge = way->edge, .state = way->state, .passed = before },
			 decides ? way->state : MAP_NONE);
		if (decides && automaton->has_untaken) {
			later_untaken_offer(
				finder, way->state,
				g_array_index(finder->moves, struct move, finder->moves->len - 1)
					.passed,
				MAX_FORKS);
			if (way == (struct way *)ways->data)
				untaken_offer(finder, passed, way->state);
		}
	}
}

static void candidate_take(struct move_finder *finder, const struct move_request *request,
			   uint32_t state, uint32_t slack, struct moves *found)
{
	struct automaton *automaton = finder->automaton;
	const struct event *event = request->event;
	uint32_t index = state_at(automaton, state)->node, next;
	struct map_span passed =
		state_search_examine(&finder->search, state, slack, request->picks, finder->states);
	bool is_named = node_range_holds(event->nodes, index);

	found->is_named |= is_named;
	for (uint32_t i = 0; i < passed.count && automaton->has_untaken; i++)
		untaken_offer(finder, (struct map_span){ passed.first, i },
			      move_finder_state(finder, passed.first + i));
	if (event->kind == EVENT_BRANCH) {
		branch_moves_add(finder, request, state, passed);
		if (index != MAP_NONE &&
		    (is_named || (node_at(automaton, index)->outcomes.count &&
				  (event->stray_cost != COST_MISPLACED ||
				   node_at(automaton, index)->evidence & HAS_BRANCH))))
			node_at(automaton, index)->evidence |= USES_BRANCH;
		return;
	}
	event_match(automaton, event, state, &next);
	move_add(finder, (struct move){ .state = next, .passed = passed },
		 next == state ? MAP_NONE : next);
	if (event->kind == EVENT_CODE && index == event->nodes.first && index == event->nodes.last)
		node_at(automaton, index)->evidence |= USES_CODE;
	if (event->kind == EVENT_CALL && !is_named && event->callee && slack == COST_MARGIN &&
	    node_find_call(automaton, node_at(automaton, index), event->callee, NULL))
		node_at(automaton, index)->evidence |= USES_NAMED_CALL;
}

/* The state where the event's own node accounts for it best, if any can. */
static struct candidate resync_find(const struct automaton *automaton,
				    const struct move_request *request)
{
	const struct event *event = request->event;
	struct candidate best = { .cost = COST_IMPOSSIBLE };
	uint32_t first = automaton->end, last = first;

	if (!event->is_outside && (event->nodes.first == MAP_NONE || event->kind == EVENT_HANDOVER))
		return best;
	if (!event->is_outside) {
		first = node_at(automaton, event->nodes.first)->before;
		last = node_at(automaton, event->nodes.last)->last;
	}
	for (uint32_t state = first, next = first; state <= last; state++) {
		uint32_t cost = event->kind == EVENT_BRANCH
					? branch_match(automaton, event, state, request->ahead,
						       request->count, NULL)
					: event_match(automaton, event, state, &next);

		if (event->kind != EVENT_BRANCH)
			cost += cost_to_go_of(request->ahead, next);
		if (cost < best.cost)
			best = (struct candidate){ .state = state, .next = next, .cost = cost };
	}
	return best;
}

static void resync_take(struct move_finder *finder, const struct move_request *request,
			uint32_t from, struct candidate resync)
{
	const struct automaton *automaton = finder->automaton;
	const struct event *event = request->event;
	uint32_t first = finder->moves->len;
	struct map_span passed = { finder->states->len, 0 };

	if (from != STATE_UNKNOWN) {
		state_search_add_nearby(&finder->search, COST_SKIP_MARKER);
		state_search_add_successors(&finder->search, from);
	}
	if (!event->is_outside) {
		const struct automaton_node *node = node_at(automaton, event->nodes.first);

		if (node->syntax->kind == SYNTAX_CONDITION && node[-1].syntax->kind == SYNTAX_TEST)
			array_add(uint32_t, finder->states, node_begun(--node));
		if (from != STATE_UNKNOWN) {
			state_search_add_lead_in(&finder->search, node->before);
			state_search_add_dominators(&finder->search, from, node->before);
		}
		array_add(uint32_t, finder->states,
			  node_begun(node_at(automaton, event->nodes.first)));
		passed.count = finder->states->len - passed.first;
	}
	if (event->kind == EVENT_BRANCH)
		branch_moves_add(finder, request, resync.state, passed);
	else
		move_add(finder, (struct move){ .state = resync.next, .passed = passed }, MAP_NONE);
	for (uint32_t i = first; i < finder->moves->len; i++)
		if (g_array_index(finder->moves, struct move, i).kind == MOVE_MATCHES)
			g_array_index(finder->moves, struct move, i).kind = MOVE_RESYNCHRONISES;
}

static struct map_span possible_publish(struct move_finder *finder)
{
	const GArray *possible = finder->search.possible;
	struct map_span span = { finder->states->len, possible->len };

	g_array_append_vals(finder->states, possible->data, possible->len);
	return span;
}

/*
 * The state before a marker's own statement, if only tests lie on the way to it; or MAP_NONE. Jump
 * threading drops those, however many.
 */
static uint32_t threaded_way_find(struct move_finder *finder, const struct move_request *request)
{
	const struct automaton *automaton = finder->automaton;
	const struct search_label *labels = finder->search.labels;

	if (request->event->kind != EVENT_MARKER || request->event->nodes.first == MAP_NONE)
		return MAP_NONE;

	uint32_t end = node_at(automaton, request->event->nodes.first)->before;

	while (!labels[end].is_done &&
	       state_search_next(&finder->search, COST_DISAGREE) != MAP_NONE)
		;
	if (!labels[end].is_done)
		return MAP_NONE;
	for (uint32_t state = end; labels[state].parent != MAP_NONE; state = labels[state].parent) {
		const struct automaton_state *at = state_at(automaton, state);

		if (automaton->flow.order[labels[state].parent] > automaton->flow.order[state] ||
		    (at->cost && !state_is_outcome(at) &&
		     (at->node == MAP_NONE ||
		      node_kind(automaton, node_test(automaton, at->node)) != SYNTAX_TEST ||
		      (node_kind(automaton, at->node) != SYNTAX_TEST && at->role != STATE_BEGUN))))
			return MAP_NONE;
	}
	return end;
}

struct moves moves_find(struct move_finder *finder, uint32_t state,
			const struct move_request *request)
{
	uint32_t staying = branch_stay_cost(request->ahead, request->count, state);
	uint32_t ignoring = request->ignore_cost + staying;
	struct moves found = { .moves.first = finder->moves->len,
			       .is_lost = staying >= COST_DISAGREE };

	if (state == STATE_OUTSIDE && request->event->is_outside &&
	    finder->automaton->end == state) {
		for (uint32_t edge = 0; edge < request->count; edge++)
			array_add(struct move, finder->moves, .edge = edge, .state = state);
		found.moves.count = request->count;
		return found;
	}
	state_search_begin(&finder->search, state);

	uint32_t least = candidates_find(finder, request, ignoring);
	uint32_t resync_cost = state == STATE_UNKNOWN ? COST_MARGIN : COST_DISAGREE;
	struct candidate resync = { .cost = COST_IMPOSSIBLE };

	if (least > resync_cost)
		resync = resync_find(finder->automaton, request);
	if (resync.cost + resync_cost < least) {
		resync_take(finder, request, state, resync);
	} else {
		array_each (struct candidate, candidate, finder->candidates)
			if (candidate->cost <= least + COST_MARGIN)
				candidate_take(finder, request, candidate->state,
					       least + COST_MARGIN - candidate->cost, &found);
		/* However badly the later code fits it, what the line table plainly says may be so.
		 */
		array_each (struct candidate, candidate, finder->candidates)
			if (candidate->is_plain && !found.is_named)
				candidate_take(finder, request, candidate->state, 0, &found);

		uint32_t threaded =
			found.is_named || (!finder->candidates->len && !request->event->leads_code)
				? MAP_NONE
				: threaded_way_find(finder, request);

		if (threaded != MAP_NONE)
			candidate_take(finder, request, threaded, 0, &found);
		for (uint32_t edge = 0; edge < request->count && ignoring <= least + COST_MARGIN;
		     edge++)
			array_add(struct move, finder->moves, .kind = MOVE_IGNORES, .edge = edge,
				  .state = state);
	}
	found.moves.count = finder->moves->len - found.moves.first;
	found.possible = possible_publish(finder);
	return found;
}

struct moves moves_to(struct move_finder *finder, uint32_t state, uint32_t end, bool picks)
{
	struct moves found = { .moves.first = finder->moves->len };
	const struct search_label *label = &finder->search.labels[end];

	state_search_begin(&finder->search, state);
	while (!label->is_done &&
	       state_search_next(&finder->search, COST_SKIP_MARKER + COST_SKIP_CODE) != MAP_NONE)
		;
	if (label->is_done)
		move_add(finder,
			 (struct move){ .state = end,
					.passed = state_search_examine(&finder->search, end,
								       COST_MARGIN, picks,
								       finder->states) },
			 MAP_NONE);
	found.moves.count = label->is_done;
	found.possible = possible_publish(finder);
	return found;
}

bool moves_can_return(struct move_finder *finder, uint32_t state, uint32_t limit)
{
	const struct digraph *flow = &finder->automaton->flow;

	state_search_begin(&finder->search, state);
	while (state_search_next(&finder->search, limit) != MAP_NONE)
		;
	span_each (i, flow->previous[state])
		if (finder->search.labels[flow->neighbours[i]].is_done)
			return true;
	return false;
}

struct map_span moves_find_unseen(struct move_finder *finder, uint32_t state)
{
	state_search_begin(&finder->search, state);
	while (state_search_next(&finder->search, 0) != MAP_NONE)
		;
	state_search_add_nearby(&finder->search, 0);
	return possible_publish(finder);
}
