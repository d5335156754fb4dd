#include "preprocess/lines/state_search.h"

#define FAR UINT8_MAX

void state_search_init(struct state_search *search, struct automaton *automaton)
{
	*search =
		(struct state_search){ .automaton = automaton,
				       .labels = g_new(struct search_label, automaton->states->len),
				       .visited = array_new(uint32_t),
				       .path = array_new(uint32_t),
				       .rejoins = g_array_new(FALSE, TRUE, sizeof(uint32_t)),
				       .stack = array_new(uint32_t),
				       .possible = array_new(uint32_t) };
	for (uint32_t i = 0; i < automaton->states->len; i++)
		search->labels[i] = (struct search_label){ .cost = FAR };
	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		search->waiting[cost] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
}

void state_search_clear(struct state_search *search)
{
	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		g_array_unref(search->waiting[cost]);
	g_free(search->labels);
	g_array_unref(search->visited);
	g_array_unref(search->path);
	g_array_unref(search->rejoins);
	g_array_unref(search->stack);
	g_array_unref(search->possible);
}

static uint32_t number_at(const GArray *array, uint32_t index)
{
	return g_array_index(array, uint32_t, index);
}

static uint32_t number_pop(GArray *array)
{
	return number_at(array, --array->len);
}

void state_search_begin(struct state_search *search, uint32_t start)
{
	array_each (uint32_t, state, search->visited)
		search->labels[*state] = (struct search_label){ .cost = FAR };
	search->visited->len = search->possible->len = 0;
	search->labels[start] = (struct search_label){ .parent = MAP_NONE };
	g_array_append_val(search->visited, start);
	for (int cost = 0; cost <= MAX_SEARCH_COST; cost++)
		search->waiting[cost]->len = 0;
	search->level = search->taken = 0;
	g_array_append_val(search->waiting[0], start);
}

uint32_t state_search_next(struct state_search *search, uint32_t limit)
{
	const struct digraph *flow = &search->automaton->flow;

	while (search->level <= MIN(limit, MAX_SEARCH_COST)) {
		if (search->taken == search->waiting[search->level]->len) {
			search->level++;
			search->taken = 0;
			continue;
		}

		uint32_t state = number_at(search->waiting[search->level], search->taken++);

		if (search->labels[state].is_done)
			continue;
		search->labels[state].is_done = true;
		search->expansions++;
		span_each (i, flow->next[state]) {
			uint32_t next = flow->neighbours[i];
			uint32_t total = search->level + state_at(search->automaton, next)->cost;

			if (total >= search->labels[next].cost || total > MAX_SEARCH_COST)
				continue;
			if (search->labels[next].cost == FAR)
				g_array_append_val(search->visited, next);
			search->labels[next].cost = total;
			search->labels[next].parent = state;
			g_array_append_val(search->waiting[total], next);
		}
		return state;
	}
	return MAP_NONE;
}

/* How much more than the cheapest way its rivals may cost. */
struct margins {
	uint32_t any;
	uint32_t forward; /* for those that go round no loop more often than it does */
};

/* No jump threading knows what a call returns, so a test of that which has no branch was dropped.
 */
static bool outcome_lacks_branch(const struct automaton *automaton,
				 const struct automaton_state *outcome)
{
	return loop_test_has_no_branch(automaton, node_at(automaton, outcome->node)) ||
	       (outcome->cost && node_at(automaton, outcome->node)->key_call);
}

/*
 * Fills in `path` from the start to `end`. A compiler that has threaded or merged one test away has
 * likely done so to others, so the less the code shows of that way, the less it proves against the
 * rest.
 */
static struct margins path_trace(struct state_search *search, uint32_t end, bool picks)
{
	uint32_t length = 0, cost = search->labels[end].cost;
	bool decides = false, has_no_branch = false;

	search->bars_calls = true;
	for (uint32_t state = end; state != MAP_NONE; state = search->labels[state].parent)
		length++;
	g_array_set_size(search->path, length);
	g_array_set_size(g_array_set_size(search->rejoins, 0), length);
	for (uint32_t state = end; state != MAP_NONE; state = search->labels[state].parent) {
		const struct automaton_state *at = state_at(search->automaton, state);

		g_array_index(search->path, uint32_t, --length) = state;
		decides |= length && state_is_outcome(at);
		has_no_branch |= length && state_is_outcome(at) &&
				 outcome_lacks_branch(search->automaton, at);
		search->bars_calls &= !length || at->cost < COST_SKIP_REMOVED_CALL;
	}
	if (!decides)
		return (struct margins){ 0 };

	uint32_t threaded = cost > 2 * COST_SKIP_BRANCH ? cost : 0;

	return (struct margins){ .any = (has_no_branch ? COST_MARGIN_OF_SELECT : 0) + threaded,
				 .forward = (picks || has_no_branch ? COST_MARGIN_OF_SELECT : 0) +
					    threaded };
}

static bool path_has_rival(const struct state_search *search)
{
	const struct digraph *flow = &search->automaton->flow;

	array_each (uint32_t, state, search->path)
		span_each (i, flow->previous[*state])
			if (flow->neighbours[i] != search->labels[*state].parent &&
			    search->labels[flow->neighbours[i]].is_done)
				return true;
	return false;
}

static bool state_is_barred(const struct state_search *search, uint32_t state)
{
	return search->bars_calls &&
	       state_at(search->automaton, state)->cost >= COST_SKIP_REMOVED_CALL;
}

/* A part of the path, and which of its rivals are looked for. */
struct segment {
	uint32_t first, last; /* indices in `path` */
	uint32_t limit;	      /* on the cost from the start to its last state */
	bool is_forward;      /* only an arc to its last state may go back */
};

static bool segment_allows(const struct state_search *search, const struct segment *segment,
			   uint32_t from, uint32_t to)
{
	return !state_is_barred(search, to) &&
	       (!segment->is_forward || !arc_goes_back(search->automaton, from, to) ||
		(to == number_at(search->path, segment->last) &&
		 arc_goes_back(search->automaton, search->labels[to].parent, to)));
}

static void remaining_find(struct state_search *search, const struct segment *segment)
{
	const struct digraph *flow = &search->automaton->flow;
	uint32_t end = number_at(search->path, segment->last);

	array_each (uint32_t, state, search->visited) {
		struct search_label *label = &search->labels[*state];

		label->remaining = FAR;
		label->position = label->is_detour = 0;
	}
	for (uint32_t i = segment->first; i <= segment->last; i++)
		search->labels[number_at(search->path, i)].position = i + 1;
	search->labels[end].remaining = 0;
	g_array_append_val(search->stack, end);
	while (search->stack->len) {
		uint32_t state = number_pop(search->stack);
		uint32_t cost =
			search->labels[state].remaining + state_at(search->automaton, state)->cost;

		span_each (i, flow->previous[state]) {
			struct search_label *before = &search->labels[flow->neighbours[i]];

			if (before->is_done && cost < before->remaining &&
			    before->cost + cost <= segment->limit &&
			    segment_allows(search, segment, flow->neighbours[i], state)) {
				before->remaining = cost;
				g_array_append_val(search->stack, flow->neighbours[i]);
			}
		}
	}
}

/* Follows the likely detours from a state of the path, and gives the furthest position they reach.
 */
static uint32_t detours_follow(struct state_search *search, const struct segment *segment,
			       uint32_t from)
{
	const struct digraph *flow = &search->automaton->flow;
	uint32_t own = search->labels[from].position, furthest = 0;

	g_array_append_val(search->stack, from);
	while (search->stack->len) {
		uint32_t state = number_pop(search->stack);

		span_each (i, flow->next[state]) {
			uint32_t next = flow->neighbours[i];
			struct search_label *label = &search->labels[next];

			if (!label->is_done || label->is_detour ||
			    !segment_allows(search, segment, state, next) ||
			    (uint32_t)search->labels[state].cost +
					    state_at(search->automaton, next)->cost +
					    label->remaining >
				    segment->limit)
				continue;
			furthest = MAX(furthest, label->position);
			for (uint32_t again = label->position; again && again <= own; again++)
				g_array_append_val(
					search->possible,
					g_array_index(search->path, uint32_t, again - 1));
			if (label->position)
				continue;
			label->is_detour = true;
			g_array_append_val(search->possible, next);
			g_array_append_val(search->stack, next);
		}
	}
	return furthest;
}

static void segment_examine(struct state_search *search, struct segment segment)
{
	remaining_find(search, &segment);
	for (uint32_t i = segment.first; i < segment.last + !segment.is_forward; i++) {
		uint32_t *rejoins = &g_array_index(search->rejoins, uint32_t, i);
		uint32_t position = detours_follow(search, &segment, number_at(search->path, i));

		*rejoins = MAX(*rejoins, position);
	}
}

/* Adds the states of the path's likely rivals as possible, and fills in `rejoins`. */
static void rivals_find(struct state_search *search, struct margins margins, uint32_t slack)
{
	const GArray *path = search->path;
	uint32_t cost = search->labels[number_at(path, path->len - 1)].cost;

	while (state_search_next(search, cost + margins.forward + slack) != MAP_NONE)
		;
	if (!path_has_rival(search))
		return;
	segment_examine(search, (struct segment){ .last = path->len - 1,
						  .limit = cost + margins.any + slack });
	for (uint32_t first = 0, last = 1; margins.forward > margins.any && last < path->len;
	     last++) {
		if (last + 1 < path->len &&
		    !arc_goes_back(search->automaton, number_at(path, last - 1),
				   number_at(path, last)))
			continue;
		segment_examine(
			search,
			(struct segment){ .first = first,
					  .last = last,
					  .limit = search->labels[number_at(path, last)].cost +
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
static void path_note_loops(struct state_search *search)
{
	const struct automaton *automaton = search->automaton;
	const GArray *path = search->path;
	bool went_back = false;

	for (uint32_t i = 1; i < path->len; i++) {
		uint32_t state = number_at(path, i);

		went_back |= arc_goes_back(search->automaton, number_at(path, i - 1), state);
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

struct map_span state_search_examine(struct state_search *search, uint32_t end, uint32_t slack,
				     bool picks, GArray *sure)
{
	struct map_span passed = { sure->len, 0 };
	uint32_t furthest = 0;
	bool contradicts = false;

	rivals_find(search, path_trace(search, end, picks), slack);
	path_note_loops(search);
	for (uint32_t i = 0; i < search->path->len; i++) {
		uint32_t state = number_at(search->path, i);
		const struct automaton_state *at = state_at(search->automaton, state);

		/* The text alone cannot show that a statement ran whose own call did not. */
		contradicts |= i > 0 && i + 1 < search->path->len && at->role == STATE_BEGUN &&
			       number_at(search->path, i + 1) == state + 1 &&
			       at[1].cost >= COST_SKIP_CALL;
		contradicts |= i > 0 && at->cost >= COST_SKIP_OTHER_PART;
		if (i > 0)
			g_array_append_val(
				furthest > i + 1 || contradicts ? search->possible : sure, state);

		furthest = MAX(furthest, number_at(search->rejoins, i));
	}
	passed.count = sure->len - passed.first;
	return passed;
}

void state_search_add_nearby(struct state_search *search, uint32_t limit)
{
	array_each (uint32_t, state, search->visited)
		if (search->labels[*state].cost <= limit &&
		    search->labels[*state].parent != MAP_NONE)
			g_array_append_val(search->possible, *state);
}

void state_search_add_lead_in(struct state_search *search, uint32_t end)
{
	const struct digraph *flow = &search->automaton->flow;
	uint32_t first = search->possible->len;

	g_array_append_val(search->possible, end);
	for (uint32_t i = first; i < search->possible->len; i++) {
		uint32_t state = number_at(search->possible, i);

		span_each (j, flow->previous[state]) {
			uint32_t before = flow->neighbours[j];

			if (state_at(search->automaton, before)->cost ||
			    search->labels[before].cost == FAR - 1)
				continue;
			if (search->labels[before].cost == FAR)
				g_array_append_val(search->visited, before);
			search->labels[before].cost = FAR - 1;
			g_array_append_val(search->possible, before);
		}
	}
}

void state_search_add_dominators(struct state_search *search, uint32_t from, uint32_t end)
{
	const struct digraph *flow = &search->automaton->flow;

	for (uint32_t state = flow->dominator[end];
	     state < search->automaton->states->len && !digraph_dominates(flow, state, from);
	     state = flow->dominator[state])
		g_array_append_val(search->possible, state);
}

void state_search_add_successors(struct state_search *search, uint32_t from)
{
	while ((from = state_straight_on(search->automaton, from)) != MAP_NONE)
		g_array_append_val(search->possible, from);
}
