#include "preprocess/lines/transitions.h"

#include "preprocess/lines/costs.h"

#define FAR UINT8_MAX
/* Each doubles the ways that are followed after a branch. */
#define MAX_FORKS 3
#define MAX_SEARCH_COST (2 * COST_DISAGREE)

/* What a search knows of a state. */
struct visit {
	uint32_t parent;   /* on a cheapest way from the start */
	uint32_t position; /* on the way that is being examined, from 1; or 0 */
	uint8_t cost;	   /* from the start */
	uint8_t remaining; /* to the end of that way */
	bool is_done;
	bool is_absorbed; /* an earlier state of the same statement can stand for it */
	bool is_detour;
};

struct candidate {
	uint32_t state, next, cost;
	bool is_plain; /* the source goes straight on to the statement that the event names */
};

struct move_search {
	struct visit *visits;
	GArray *rejoins; /* for each state of `path`, the furthest position that a detour from it
			    reaches */
	GArray *visited, *path, *stack, *candidates, *ways, *possible;
	GArray *waiting[MAX_SEARCH_COST + 1]; /* the states that were found at each cost */
	uint32_t level,
		taken;	 /* the cost that the search has got to, and how many of those are done */
	bool bars_calls; /* no rival of the way that is being examined may skip one */
};

void move_finder_init(struct move_finder *finder, struct automaton *automaton)
{
	struct move_search *search = g_new(struct move_search, 1);

	*search = (struct move_search){ .visits = g_new(struct visit, automaton->states->len),
					.visited = array_new(uint32_t),
					.path = array_new(uint32_t),
					.rejoins = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
					.stack = array_new(uint32_t),
					.candidates = array_new(struct candidate),
					.ways = array_new(struct way),
					.possible = array_new(uint32_t) };
	for (uint32_t i = 0; i < automaton->states->len; i++)
		search->visits[i] = (struct visit){ .cost = FAR };
	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		search->waiting[cost] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	*finder = (struct move_finder){ .automaton = automaton,
					.moves = array_new(struct move),
					.states = array_new(uint32_t),
					.search = search };
}

void move_finder_clear(struct move_finder *finder)
{
	struct move_search *search = finder->search;

	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		g_array_unref(search->waiting[cost]);
	g_free(search->visits);
	g_array_unref(search->visited);
	g_array_unref(search->path);
	g_array_unref(search->rejoins);
	g_array_unref(search->stack);
	g_array_unref(search->candidates);
	g_array_unref(search->ways);
	g_array_unref(search->possible);
	g_free(search);
	g_array_unref(finder->moves);
	g_array_unref(finder->states);
}

static uint32_t number_at(const GArray *array, uint32_t index)
{
	return g_array_index(array, uint32_t, index);
}

static uint32_t number_pop(GArray *array)
{
	return number_at(array, --array->len);
}

static void search_begin(struct move_search *search, uint32_t start)
{
	array_each (uint32_t, state, search->visited)
		search->visits[*state] = (struct visit){ .cost = FAR };
	search->visited->len = search->candidates->len = search->possible->len = 0;
	search->visits[start] = (struct visit){ .parent = MAP_NONE };
	g_array_append_val(search->visited, start);
	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		search->waiting[cost]->len = 0;
	search->level = search->taken = 0;
	g_array_append_val(search->waiting[0], start);
}

/* Finishes the nearest state that is not done and costs at most `limit`, or gives MAP_NONE. */
static uint32_t search_next(struct move_finder *finder, uint32_t limit)
{
	struct move_search *search = finder->search;
	const struct digraph *flow = &finder->automaton->flow;

	while (search->level <= MIN(limit, MAX_SEARCH_COST)) {
		if (search->taken == search->waiting[search->level]->len) {
			search->level++;
			search->taken = 0;
			continue;
		}

		uint32_t state = number_at(search->waiting[search->level], search->taken++);

		if (search->visits[state].is_done)
			continue;
		search->visits[state].is_done = true;
		finder->visits++;
		span_each (i, flow->next[state]) {
			uint32_t next = flow->neighbours[i];
			uint32_t total = search->level + state_at(finder->automaton, next)->cost;

			if (total >= search->visits[next].cost || total > MAX_SEARCH_COST)
				continue;
			if (search->visits[next].cost == FAR)
				g_array_append_val(search->visited, next);
			search->visits[next].cost = total;
			search->visits[next].parent = state;
			g_array_append_val(search->waiting[total], next);
		}
		return state;
	}
	return MAP_NONE;
}

/* In a merged test the first operand that fits stands for those that it leads to for nothing. */
static uint32_t branch_try(struct move_finder *finder, const struct move_request *request,
			   uint32_t state)
{
	const struct automaton *automaton = finder->automaton;
	struct visit *visits = finder->search->visits, *visit = &visits[state];
	uint32_t node = state_at(automaton, state)->node, named = request->event->nodes.first;
	bool is_merged = node != MAP_NONE && named != MAP_NONE &&
			 node_at(automaton, node)->evidence & IS_MERGED &&
			 nodes_share_branches(automaton, node, named);

	visit->is_absorbed = is_merged && visit->parent != MAP_NONE &&
			     visits[visit->parent].is_absorbed &&
			     visits[visit->parent].cost == visit->cost;
	if (visit->is_absorbed)
		return COST_IMPOSSIBLE;

	uint32_t cost = branch_match(automaton, request->event, state, request->ahead,
				     request->count, NULL);

	visit->is_absorbed = is_merged && cost < COST_IMPOSSIBLE;
	return visit->cost + cost;
}

/* Gives the cost of accounting for the event at a state, with that of getting there. */
static uint32_t candidate_try(struct move_finder *finder, const struct move_request *request,
			      uint32_t state)
{
	const struct automaton *automaton = finder->automaton;
	const struct automaton_state *at = state_at(automaton, state);
	struct visit *visit = &finder->search->visits[state];
	const struct event *event = request->event;
	uint32_t next = state, cost;
	bool is_absorbed = visit->parent != MAP_NONE &&
			   finder->search->visits[visit->parent].is_absorbed &&
			   node_range_holds(event->nodes, at->node) &&
			   state != node_at(automaton, event->nodes.first)->before;

	visit->is_absorbed = is_absorbed;
	if (event->kind == EVENT_BRANCH)
		return branch_try(finder, request, state);
	cost = event_match(automaton, event, state, &next);
	if (cost >= COST_IMPOSSIBLE ||
	    (is_absorbed && (next == state || !state_at(automaton, next)->cost)))
		return COST_IMPOSSIBLE;
	visit->is_absorbed |= !cost && node_range_holds(event->nodes, at->node);
	return visit->cost + cost + cost_to_go_of(request->ahead, next);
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

	for (uint32_t state;
	     (state = search_next(finder, MIN(limit + COST_MARGIN, COST_DISAGREE))) != MAP_NONE;) {
		uint32_t cost = candidate_try(finder, request, state);
		bool is_plain = !has_plain && !finder->search->level && cost < COST_IMPOSSIBLE &&
				state_is_named(finder->automaton, request, state);

		if (cost <= limit + COST_MARGIN || is_plain)
			array_add(struct candidate, finder->search->candidates, .state = state,
				  .cost = cost, .is_plain = is_plain);
		has_plain |= is_plain;
		limit = MIN(limit, cost);
	}
	return limit;
}

/* Such a loop was unrolled or removed, and its rounds need leave no trace. */
static bool loop_test_has_no_branch(const struct automaton *automaton, uint32_t index)
{
	const struct automaton_node *node = node_at(automaton, index);

	return node->facts->traits & NODE_TESTS_LOOP &&
	       !(node->evidence & (HAS_BRANCH | USES_BRANCH)) && !node_is_constant(automaton, node);
}

/* How much more than the cheapest way its rivals may cost. */
struct margins {
	uint32_t any;
	uint32_t forward; /* for those that go round no loop more often than it does */
};

/*
 * Fills in `path` from the start to `end`. A compiler that has threaded or merged one test away has
 * likely done so to others, so the less the code shows of that way, the less it proves against the
 * rest.
 */
static struct margins path_trace(struct move_finder *finder, uint32_t end, bool picks)
{
	struct move_search *search = finder->search;
	uint32_t length = 0, cost = search->visits[end].cost;
	bool decides = false, has_no_branch = false;

	search->bars_calls = true;
	for (uint32_t state = end; state != MAP_NONE; state = search->visits[state].parent)
		length++;
	g_array_set_size(search->path, length);
	g_array_set_size(g_array_set_size(search->rejoins, 0), length);
	for (uint32_t state = end; state != MAP_NONE; state = search->visits[state].parent) {
		const struct automaton_state *at = state_at(finder->automaton, state);

		g_array_index(search->path, uint32_t, --length) = state;
		decides |= length && state_is_outcome(at);
		has_no_branch |= length && state_is_outcome(at) &&
				 loop_test_has_no_branch(finder->automaton, at->node);
		search->bars_calls &= !length || at->cost < COST_SKIP_REMOVED_CALL;
	}
	if (!decides)
		return (struct margins){ 0 };

	uint32_t threaded = cost > 2 * COST_SKIP_BRANCH ? cost : 0;

	return (struct margins){ .any = (has_no_branch ? COST_MARGIN_OF_SELECT : 0) + threaded,
				 .forward = (picks || has_no_branch ? COST_MARGIN_OF_SELECT : 0) +
					    threaded };
}

static bool path_has_rival(const struct move_finder *finder)
{
	const struct move_search *search = finder->search;
	const struct digraph *flow = &finder->automaton->flow;

	array_each (uint32_t, state, search->path)
		span_each (i, flow->previous[*state])
			if (flow->neighbours[i] != search->visits[*state].parent &&
			    search->visits[flow->neighbours[i]].is_done)
				return true;
	return false;
}

static bool state_is_barred(const struct move_finder *finder, uint32_t state)
{
	return finder->search->bars_calls &&
	       state_at(finder->automaton, state)->cost >= COST_SKIP_REMOVED_CALL;
}

/* A part of the path, and which of its rivals are looked for. */
struct segment {
	uint32_t first, last; /* indices in `path` */
	uint32_t limit;	      /* on the cost from the start to its last state */
	bool is_forward;      /* only an arc to its last state may go back */
};

static bool arc_goes_back(const struct move_finder *finder, uint32_t from, uint32_t to)
{
	return finder->automaton->flow.order[to] <= finder->automaton->flow.order[from];
}

static bool segment_allows(const struct move_finder *finder, const struct segment *segment,
			   uint32_t from, uint32_t to)
{
	return !state_is_barred(finder, to) &&
	       (!segment->is_forward || !arc_goes_back(finder, from, to) ||
		(to == number_at(finder->search->path, segment->last) &&
		 arc_goes_back(finder, finder->search->visits[to].parent, to)));
}

static void remaining_find(struct move_finder *finder, const struct segment *segment)
{
	struct move_search *search = finder->search;
	const struct digraph *flow = &finder->automaton->flow;
	uint32_t end = number_at(search->path, segment->last);

	array_each (uint32_t, state, search->visited) {
		struct visit *visit = &search->visits[*state];

		visit->remaining = FAR;
		visit->position = visit->is_detour = 0;
	}
	for (uint32_t i = segment->first; i <= segment->last; i++)
		search->visits[number_at(search->path, i)].position = i + 1;
	search->visits[end].remaining = 0;
	g_array_append_val(search->stack, end);
	while (search->stack->len) {
		uint32_t state = number_pop(search->stack);
		uint32_t cost =
			search->visits[state].remaining + state_at(finder->automaton, state)->cost;

		span_each (i, flow->previous[state]) {
			struct visit *before = &search->visits[flow->neighbours[i]];

			if (before->is_done && cost < before->remaining &&
			    before->cost + cost <= segment->limit &&
			    segment_allows(finder, segment, flow->neighbours[i], state)) {
				before->remaining = cost;
				g_array_append_val(search->stack, flow->neighbours[i]);
			}
		}
	}
}

/* Follows the likely detours from a state of the path, and gives the furthest position they reach.
 */
static uint32_t detours_follow(struct move_finder *finder, const struct segment *segment,
			       uint32_t from)
{
	struct move_search *search = finder->search;
	const struct digraph *flow = &finder->automaton->flow;
	uint32_t own = search->visits[from].position, furthest = 0;

	g_array_append_val(search->stack, from);
	while (search->stack->len) {
		uint32_t state = number_pop(search->stack);

		span_each (i, flow->next[state]) {
			uint32_t next = flow->neighbours[i];
			struct visit *visit = &search->visits[next];

			if (!visit->is_done || visit->is_detour ||
			    !segment_allows(finder, segment, state, next) ||
			    (uint32_t)search->visits[state].cost +
					    state_at(finder->automaton, next)->cost +
					    visit->remaining >
				    segment->limit)
				continue;
			furthest = MAX(furthest, visit->position);
			for (uint32_t again = visit->position; again && again <= own; again++)
				g_array_append_val(
					search->possible,
					g_array_index(search->path, uint32_t, again - 1));
			if (visit->position)
				continue;
			visit->is_detour = true;
			g_array_append_val(search->possible, next);
			g_array_append_val(search->stack, next);
		}
	}
	return furthest;
}

static void segment_examine(struct move_finder *finder, struct segment segment)
{
	struct move_search *search = finder->search;

	remaining_find(finder, &segment);
	for (uint32_t i = segment.first; i < segment.last + !segment.is_forward; i++) {
		uint32_t *rejoins = &g_array_index(search->rejoins, uint32_t, i);
		uint32_t position = detours_follow(finder, &segment, number_at(search->path, i));

		*rejoins = MAX(*rejoins, position);
	}
}

/* Adds the states of the path's likely rivals as possible, and fills in `rejoins`. */
static void rivals_find(struct move_finder *finder, struct margins margins, uint32_t slack)
{
	struct move_search *search = finder->search;
	const GArray *path = search->path;
	uint32_t cost = search->visits[number_at(path, path->len - 1)].cost;

	while (search_next(finder, cost + margins.forward + slack) != MAP_NONE)
		;
	if (!path_has_rival(finder))
		return;
	segment_examine(finder, (struct segment){ .last = path->len - 1,
						  .limit = cost + margins.any + slack });
	for (uint32_t first = 0, last = 1; margins.forward > margins.any && last < path->len;
	     last++) {
		if (last + 1 < path->len &&
		    !arc_goes_back(finder, number_at(path, last - 1), number_at(path, last)))
			continue;
		segment_examine(
			finder,
			(struct segment){ .first = first,
					  .last = last,
					  .limit = search->visits[number_at(path, last)].cost +
						   margins.forward + slack,
					  .is_forward = true });
		first = last;
	}
}

/*
 * A way that passes a loop's test without a branch, on its way round or out, is in code that was
 * unrolled, or that does the work of many rounds at once. Only the first test of a loop is often
 * known in other code, and a `do` has no such test.
 */
static void path_note_loops(struct move_finder *finder)
{
	const struct automaton *automaton = finder->automaton;
	const GArray *path = finder->search->path;
	bool went_back = false;

	for (uint32_t i = 1; i < path->len; i++) {
		uint32_t state = number_at(path, i);

		went_back |= arc_goes_back(finder, number_at(path, i - 1), state);
		if (!state_is_outcome(state_at(automaton, state)))
			continue;

		const struct automaton_node *node =
			node_at(automaton, state_at(automaton, state)->node);
		const struct instance *instance = instance_at(automaton, node->instance);

		if (!(node->facts->traits & NODE_TESTS_LOOP) || node->syntax->loop == MAP_NONE)
			continue;

		struct automaton_node *loop =
			node_at(automaton, instance->first_node + node->syntax->loop);
		bool is_do = token_equals(statement_graph_token(instance->function->graph,
								loop->syntax->tokens.first),
					  "do");

		if (went_back || (instance->has_markers ? state > node->outcomes.first : is_do))
			loop->evidence |= LOOP_IS_INEXACT;
	}
}

/*
 * Appends to `states` those that every likely way to `end` enters. `slack` is how much more than
 * the cheapest a way may cost.
 */
static struct map_span way_examine(struct move_finder *finder, uint32_t end, uint32_t slack,
				   bool picks)
{
	struct move_search *search = finder->search;
	struct map_span passed = { finder->states->len, 0 };
	uint32_t furthest = 0;
	bool contradicts = false;

	rivals_find(finder, path_trace(finder, end, picks), slack);
	path_note_loops(finder);
	for (uint32_t i = 0; i < search->path->len; i++) {
		uint32_t state = number_at(search->path, i);
		const struct automaton_state *at = state_at(finder->automaton, state);

		/* The text alone cannot show that a statement ran whose own call did not. */
		contradicts |= i > 0 && i + 1 < search->path->len && at->role == STATE_BEGUN &&
			       number_at(search->path, i + 1) == state + 1 &&
			       at[1].cost >= COST_SKIP_CALL;
		contradicts |= i > 0 && at->cost >= COST_SKIP_OTHER_PART;
		if (i > 0)
			g_array_append_val(furthest > i + 1 || contradicts ? search->possible
									   : finder->states,
					   state);

		furthest = MAX(furthest, number_at(search->rejoins, i));
	}
	passed.count = finder->states->len - passed.first;
	return passed;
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

static void orphans_offer(struct move_finder *finder, struct map_span passed, uint32_t outcome)
{
	const struct automaton *automaton = finder->automaton;

	if (!state_is_outcome(state_at(automaton, outcome)))
		return;
	span_each (other, node_at(automaton, state_at(automaton, outcome)->node)->outcomes)
		if (other != outcome && state_at(automaton, other)->is_orphan)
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
static void later_orphans_offer(struct move_finder *finder, uint32_t state, struct map_span passed,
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

			if (after->is_orphan || after->cost || after->role == STATE_HIDDEN_JUMP)
				continue;
			if (count == G_N_ELEMENTS(ways) ||
			    arc_goes_back(finder, state, flow->neighbours[i]))
				return;
			ways[count++] = flow->neighbours[i];
		}
		if (!count ||
		    (count > 1 && (!forks-- || !state_is_outcome(state_at(automaton, ways[1])))))
			return;
		if (count > 1)
			later_orphans_offer(finder, ways[1], passed_extend(finder, passed, ways[1]),
					    forks);
		orphans_offer(finder, passed, ways[0]);
		passed = passed_extend(finder, passed, ways[0]);
	}
}

static void branch_moves_add(struct move_finder *finder, const struct move_request *request,
			     uint32_t state, struct map_span passed)
{
	const struct automaton *automaton = finder->automaton;
	GArray *ways = finder->search->ways;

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
		if (decides && automaton->has_orphans) {
			later_orphans_offer(
				finder, way->state,
				g_array_index(finder->moves, struct move, finder->moves->len - 1)
					.passed,
				MAX_FORKS);
			if (way == (struct way *)ways->data)
				orphans_offer(finder, passed, way->state);
		}
	}
}

static void candidate_take(struct move_finder *finder, const struct move_request *request,
			   uint32_t state, uint32_t slack, struct moves *found)
{
	struct automaton *automaton = finder->automaton;
	const struct event *event = request->event;
	uint32_t index = state_at(automaton, state)->node, next;
	struct map_span passed = way_examine(finder, state, slack, request->picks);
	bool is_named = node_range_holds(event->nodes, index);

	found->is_named |= is_named;
	for (uint32_t i = 0; i < passed.count && automaton->has_orphans; i++)
		orphans_offer(finder, (struct map_span){ passed.first, i },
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
static struct candidate leap_find(const struct automaton *automaton,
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

/* Adds as possible the states that a search has found within `limit` of its start. */
static void nearby_add(struct move_search *search, uint32_t limit)
{
	array_each (uint32_t, state, search->visited)
		if (search->visits[*state].cost <= limit &&
		    search->visits[*state].parent != MAP_NONE)
			g_array_append_val(search->possible, *state);
}

/* Adds as possible the states that lead to `end` with no code that would show them. */
static void lead_in_add(struct move_finder *finder, uint32_t end)
{
	struct move_search *search = finder->search;
	const struct digraph *flow = &finder->automaton->flow;
	uint32_t first = search->possible->len;

	g_array_append_val(search->possible, end);
	for (uint32_t i = first; i < search->possible->len; i++) {
		uint32_t state = number_at(search->possible, i);

		span_each (j, flow->previous[state]) {
			uint32_t before = flow->neighbours[j];

			if (state_at(finder->automaton, before)->cost ||
			    search->visits[before].cost == FAR - 1)
				continue;
			if (search->visits[before].cost == FAR)
				g_array_append_val(search->visited, before);
			search->visits[before].cost = FAR - 1;
			g_array_append_val(search->possible, before);
		}
	}
}

/* Adds as possible the states that every way from `from` to `end` must pass. */
static void dominators_add(struct move_finder *finder, uint32_t from, uint32_t end)
{
	const struct digraph *flow = &finder->automaton->flow;

	for (uint32_t state = flow->dominator[end];
	     state < finder->automaton->states->len && !digraph_dominates(flow, state, from);
	     state = flow->dominator[state])
		g_array_append_val(finder->search->possible, state);
}

/* Adds as possible the states that must follow `from` before anything is decided. */
static void successors_add(struct move_finder *finder, uint32_t from)
{
	const struct digraph *flow = &finder->automaton->flow;

	while (flow->next[from].count == 1 &&
	       !arc_goes_back(finder, from, flow->neighbours[flow->next[from].first])) {
		from = flow->neighbours[flow->next[from].first];
		g_array_append_val(finder->search->possible, from);
	}
}

static void leap_take(struct move_finder *finder, const struct move_request *request, uint32_t from,
		      struct candidate leap)
{
	const struct automaton *automaton = finder->automaton;
	const struct event *event = request->event;
	uint32_t first = finder->moves->len;
	struct map_span passed = { finder->states->len, 0 };

	if (from != STATE_UNKNOWN) {
		nearby_add(finder->search, COST_SKIP_MARKER);
		successors_add(finder, from);
	}
	if (!event->is_outside) {
		const struct automaton_node *node = node_at(automaton, event->nodes.first);

		if (node->syntax->kind == SYNTAX_CONDITION && node[-1].syntax->kind == SYNTAX_TEST)
			array_add(uint32_t, finder->states, node_begun(--node));
		if (from != STATE_UNKNOWN) {
			lead_in_add(finder, node->before);
			dominators_add(finder, from, node->before);
		}
		array_add(uint32_t, finder->states,
			  node_begun(node_at(automaton, event->nodes.first)));
		passed.count = finder->states->len - passed.first;
	}
	if (event->kind == EVENT_BRANCH)
		branch_moves_add(finder, request, leap.state, passed);
	else
		move_add(finder, (struct move){ .state = leap.next, .passed = passed }, MAP_NONE);
	for (uint32_t i = first; i < finder->moves->len; i++)
		if (g_array_index(finder->moves, struct move, i).kind == MOVE_MATCHES)
			g_array_index(finder->moves, struct move, i).kind = MOVE_LEAPS;
}

static struct map_span possible_publish(struct move_finder *finder)
{
	const GArray *possible = finder->search->possible;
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
	const struct visit *visits = finder->search->visits;

	if (request->event->kind != EVENT_MARKER || request->event->nodes.first == MAP_NONE)
		return MAP_NONE;

	uint32_t end = node_at(automaton, request->event->nodes.first)->before;

	while (!visits[end].is_done && search_next(finder, COST_DISAGREE) != MAP_NONE)
		;
	if (!visits[end].is_done)
		return MAP_NONE;
	for (uint32_t state = end; visits[state].parent != MAP_NONE; state = visits[state].parent) {
		const struct automaton_state *at = state_at(automaton, state);

		if (automaton->flow.order[visits[state].parent] > automaton->flow.order[state] ||
		    (at->cost && !state_is_outcome(at) &&
		     (at->node == MAP_NONE || node_kind(automaton, at->node) != SYNTAX_TEST)))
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
	search_begin(finder->search, state);

	uint32_t least = candidates_find(finder, request, ignoring);
	uint32_t leap_cost = state == STATE_UNKNOWN ? COST_MARGIN : COST_DISAGREE;
	struct candidate leap = { .cost = COST_IMPOSSIBLE };

	if (least > leap_cost)
		leap = leap_find(finder->automaton, request);
	if (leap.cost + leap_cost < least) {
		leap_take(finder, request, state, leap);
	} else {
		array_each (struct candidate, candidate, finder->search->candidates)
			if (candidate->cost <= least + COST_MARGIN)
				candidate_take(finder, request, candidate->state,
					       least + COST_MARGIN - candidate->cost, &found);
		/* However badly the later code fits it, what the line table plainly says may be so.
		 */
		array_each (struct candidate, candidate, finder->search->candidates)
			if (candidate->is_plain && !found.is_named)
				candidate_take(finder, request, candidate->state, 0, &found);

		uint32_t threaded = found.is_named || !finder->search->candidates->len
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
	const struct visit *visit = &finder->search->visits[end];

	search_begin(finder->search, state);
	while (!visit->is_done &&
	       search_next(finder, COST_SKIP_MARKER + COST_SKIP_CODE) != MAP_NONE)
		;
	if (visit->is_done)
		move_add(finder,
			 (struct move){ .state = end,
					.passed = way_examine(finder, end, COST_MARGIN, picks) },
			 MAP_NONE);
	found.moves.count = visit->is_done;
	found.possible = possible_publish(finder);
	return found;
}

struct map_span moves_find_unseen(struct move_finder *finder, uint32_t state)
{
	search_begin(finder->search, state);
	while (search_next(finder, 0) != MAP_NONE)
		;
	nearby_add(finder->search, 0);
	return possible_publish(finder);
}
