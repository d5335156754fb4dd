#include "preprocess/lines/lookahead.h"

#include "preprocess/lines/costs.h"

/* What a loop's next round says of a state has little weight after that many. */
#define MAX_SWEEPS 3
/* An event in a longer range of nodes is looked for only at its ends, and where the code goes on.
 */
#define MAX_RANGE 16

struct stored_costs {
	struct map_span listed;
	uint32_t rest;
};

struct lookahead {
	const struct events *events;
	const struct automaton *automaton;
	GArray *pool; /* struct state_cost */
	/* Each has one for an edge that falls into the block, and one for a jump. */
	struct stored_costs (*after)[2], (*at_block)[2];
	struct stored_costs outside;
	uint8_t *tables[2]; /* room for `by_state`, for the first edges of the event in hand */

	/* The cost-to-go that is being made. */
	uint8_t *costs;
	uint32_t rest, least;
	uint32_t first, last; /* the range of the states that have a cost */
	uint32_t *queue;      /* a ring of those that others may lead to */
	bool *is_queued;
	uint32_t head, queued;
};

static struct cost_to_go cost_to_go_load(const struct lookahead *lookahead,
					 struct stored_costs stored)
{
	return (struct cost_to_go){ .listed = &g_array_index(lookahead->pool, struct state_cost,
							     stored.listed.first),
				    .count = stored.listed.count,
				    .rest = stored.rest };
}

static struct stored_costs stored_on_edge(const struct lookahead *lookahead, uint32_t edge)
{
	const struct observed_code *code = lookahead->automaton->code;

	if (!lookahead->events->covers[edge_target(code, edge)])
		return lookahead->outside;
	return lookahead->at_block[edge_target(code, edge)][edge_may_skip_markers(code, edge)];
}

struct cost_to_go lookahead_on_edge(const struct lookahead *lookahead, uint32_t edge)
{
	return cost_to_go_load(lookahead, stored_on_edge(lookahead, edge));
}

struct cost_to_go lookahead_after(const struct lookahead *lookahead, uint32_t event, bool jumped)
{
	return cost_to_go_load(lookahead, lookahead->after[event][jumped]);
}

static bool cost_lower(struct lookahead *lookahead, uint32_t state, uint32_t cost)
{
	if (cost >= lookahead->rest || cost >= lookahead->costs[state])
		return false;
	lookahead->costs[state] = cost;
	lookahead->least = MIN(lookahead->least, cost);
	lookahead->first = MIN(lookahead->first, state);
	lookahead->last = MAX(lookahead->last, state);
	return true;
}

/* The states that lead to this one may gain by it too. */
static void offer(struct lookahead *lookahead, uint32_t state, uint32_t cost)
{
	if (!cost_lower(lookahead, state, cost) || lookahead->is_queued[state])
		return;

	uint32_t size = lookahead->automaton->states->len,
		 tail = lookahead->head + lookahead->queued++;

	lookahead->is_queued[state] = true;
	lookahead->queue[tail < size ? tail : tail - size] = state;
}

/* Adds the states that lead to those offered, and stores the result. */
static struct stored_costs cost_to_go_finish(struct lookahead *lookahead)
{
	const struct digraph *flow = &lookahead->automaton->flow;
	uint32_t least = MIN(lookahead->rest, lookahead->least);

	lookahead->rest = MIN(lookahead->rest, least + COST_DISAGREE);
	while (lookahead->queued) {
		uint32_t state = lookahead->queue[lookahead->head];
		uint32_t cost =
			lookahead->costs[state] + state_at(lookahead->automaton, state)->cost;

		lookahead->head = lookahead->head + 1 < flow->count ? lookahead->head + 1 : 0;
		lookahead->queued--;
		lookahead->is_queued[state] = false;
		span_each (j, flow->previous[state])
			offer(lookahead, flow->neighbours[j], cost);
	}

	struct stored_costs stored = { { lookahead->pool->len, 0 }, lookahead->rest - least };

	if (lookahead->first > lookahead->last)
		return stored;
	g_array_set_size(lookahead->pool,
			 stored.listed.first + lookahead->last - lookahead->first + 1);

	struct state_cost *listed =
		&g_array_index(lookahead->pool, struct state_cost, stored.listed.first);
	const uint8_t *costs = lookahead->costs;

	for (uint32_t state = lookahead->first, last = lookahead->last, rest = lookahead->rest;
	     state <= last; state++)
		if (costs[state] < rest)
			listed[stored.listed.count++] =
				(struct state_cost){ state, costs[state] - least };
	memset(lookahead->costs + lookahead->first, UINT8_MAX,
	       lookahead->last - lookahead->first + 1);
	g_array_set_size(lookahead->pool, stored.listed.first + stored.listed.count);
	lookahead->first = lookahead->least = UINT32_MAX;
	lookahead->last = 0;
	return stored;
}

struct backward_step {
	struct lookahead *lookahead;
	const struct event *event;
	const struct cost_to_go *ahead;
	uint32_t count;
};

/* Whether the event is the state's own marker, in code that no other path shares. */
static bool marker_is_own(const struct automaton *automaton, const struct event *event,
			  uint32_t state)
{
	return event->kind == EVENT_MARKER && event->ignore_cost == COST_IGNORE_MARKER &&
	       state_at(automaton, state)->node == event->nodes.first;
}

static void state_try(const struct backward_step *step, uint32_t state)
{
	const struct automaton *automaton = step->lookahead->automaton;
	uint32_t next, cost;

	if (step->event->kind == EVENT_BRANCH) {
		cost = branch_match(automaton, step->event, state, step->ahead, step->count, NULL);
	} else if ((cost = event_match(automaton, step->event, state, &next)) < COST_IMPOSSIBLE) {
		uint32_t later = cost_to_go_of(step->ahead, next);

		/* However badly the later code fits, it does not outweigh such a marker. */
		cost += !cost && marker_is_own(automaton, step->event, state)
				? MIN(later, COST_IGNORE_MARKER - 1)
				: later;
	}
	offer(step->lookahead, state, cost);
}

static void node_try(const struct backward_step *step, uint32_t index)
{
	const struct automaton_node *node = node_at(step->lookahead->automaton, index);

	for (uint32_t state = node->before; state <= node->last; state++)
		state_try(step, state);
}

static void range_try(const struct backward_step *step, struct node_range range)
{
	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++)
		if (i - range.first < MAX_RANGE || i == range.last ||
		    step->event->kind == EVENT_HANDOVER)
			node_try(step, i);
}

/* Tries the nodes that the event names, and any other from which the code could go on. */
static void candidates_try(const struct backward_step *step)
{
	const struct automaton *automaton = step->lookahead->automaton;

	if (step->event->is_outside)
		state_try(step, automaton->end);
	for (uint32_t i = 0; step->event->kind == EVENT_RESULT && i < step->ahead->count; i++)
		state_try(step, step->ahead->listed[i].state);
	range_try(step, step->event->nodes);
	range_try(step, step->event->compared);
	for (uint32_t edge = 0; edge < MIN(step->count, 2); edge++) {
		const struct cost_to_go *ahead = &step->ahead[edge];
		uint32_t latest = MAP_NONE;

		for (uint32_t i = 0; i < ahead->count; i++) {
			uint32_t node = state_at(automaton, ahead->listed[i].state)->node;

			/* A threaded test has states apart from its node's. */
			if (step->event->kind == EVENT_MARKER && node == step->event->nodes.first &&
			    node != MAP_NONE)
				state_try(step, ahead->listed[i].state);
			if (node != latest && node != MAP_NONE &&
			    !node_range_holds(step->event->nodes, node) &&
			    event_may_match_other(automaton, step->event, node_at(automaton, node)))
				node_try(step, node);
			latest = node;
		}
	}
	/* After a call that never returns, every state is as good as another. */
	if (step->event->kind == EVENT_CALL && step->ahead->rest == 0 && !step->event->is_outside)
		for (uint32_t node = 0; node < automaton->nodes->len; node++)
			if (node_at(automaton, node)->has_unseen_call)
				node_try(step, node);
}

/* A step looks up most states several times. */
static void tables_fill(const struct lookahead *lookahead, struct cost_to_go *ahead, uint32_t count)
{
	for (uint32_t edge = 0; edge < MIN(count, G_N_ELEMENTS(lookahead->tables)); edge++) {
		for (uint32_t i = 0; i < ahead[edge].count; i++)
			lookahead->tables[edge][ahead[edge].listed[i].state] =
				ahead[edge].listed[i].cost;
		ahead[edge].by_state = lookahead->tables[edge];
	}
}

static void tables_clear(const struct lookahead *lookahead, const struct cost_to_go *ahead,
			 uint32_t count)
{
	for (uint32_t edge = 0; edge < MIN(count, G_N_ELEMENTS(lookahead->tables)); edge++)
		for (uint32_t i = 0; i < ahead[edge].count; i++)
			lookahead->tables[edge][ahead[edge].listed[i].state] = UINT8_MAX;
}

static struct stored_costs step_back(struct lookahead *lookahead, const struct event *event,
				     struct cost_to_go *ahead, uint32_t count, bool jumped)
{
	struct backward_step step = { lookahead, event, ahead, count };
	uint32_t ignore = event_ignore_cost(event, jumped);
	const struct cost_to_go *strictest = ahead;

	tables_fill(lookahead, ahead, count);
	for (uint32_t i = 1; i < count; i++)
		if (ahead[i].rest > strictest->rest)
			strictest = &ahead[i];
	lookahead->rest = MIN(strictest->rest + ignore, COST_IMPOSSIBLE);
	/* What leads to these states is among them already. */
	for (uint32_t i = 0; i < strictest->count; i++) {
		struct state_cost listed = strictest->listed[i];

		cost_lower(lookahead, listed.state,
			   ignore + (count == 1 ? listed.cost
						: branch_stay_cost(ahead, count, listed.state)));
	}
	candidates_try(&step);
	tables_clear(lookahead, ahead, count);
	return cost_to_go_finish(lookahead);
}

static struct stored_costs branch_step_back(struct lookahead *lookahead, const struct event *event)
{
	struct map_span edges = observed_block(lookahead->automaton->code, event->block)->edges;
	g_autofree struct cost_to_go *ahead = g_new0(struct cost_to_go, edges.count);

	span_each (edge, edges)
		ahead[edge - edges.first] = lookahead_on_edge(lookahead, edge);
	return step_back(lookahead, event, ahead, edges.count, false);
}

static bool stored_equal(const struct lookahead *lookahead, struct stored_costs a,
			 struct stored_costs b)
{
	return a.rest == b.rest && a.listed.count == b.listed.count &&
	       (!a.listed.count ||
		memcmp(cost_to_go_load(lookahead, a).listed, cost_to_go_load(lookahead, b).listed,
		       a.listed.count * sizeof(struct state_cost)) == 0);
}

/* Tells whether the cost-to-go at the start of the block has changed. */
static bool block_step_back(struct lookahead *lookahead, uint32_t block)
{
	const struct observed_code *code = lookahead->automaton->code;
	struct map_span edges = observed_block(code, block)->edges;
	struct map_span span = lookahead->events->of_block[block];
	struct stored_costs now[2] = { 0 };
	bool differ = false, changed = false;

	if (edges.count == 1)
		now[0] = now[1] = stored_on_edge(lookahead, edges.first);
	for (uint32_t i = span.first + span.count; i-- > span.first;) {
		const struct event *event = event_at(lookahead->events, i);

		if (event->is_idle)
			continue;
		differ |= event->at_label && block_is_join(code, block);
		for (int jumped = false; jumped <= true; jumped++) {
			struct cost_to_go ahead = cost_to_go_load(lookahead, now[jumped]);

			lookahead->after[i][jumped] = now[jumped];
			now[jumped] = jumped && !differ ? now[false]
				      : event->kind == EVENT_BRANCH
					      ? branch_step_back(lookahead, event)
					      : step_back(lookahead, event, &ahead, 1, jumped);
		}
	}
	for (int jumped = false; jumped <= true; jumped++) {
		changed |=
			!stored_equal(lookahead, now[jumped], lookahead->at_block[block][jumped]);
		lookahead->at_block[block][jumped] = now[jumped];
	}
	return changed;
}

static void blocks_step_back(struct lookahead *lookahead)
{
	const struct digraph *flow = &lookahead->automaton->code->flow;
	const GArray *blocks = lookahead->events->blocks;
	g_autofree bool *is_current = g_new0(bool, flow->count);

	for (int sweep = 0; sweep < MAX_SWEEPS; sweep++)
		for (uint32_t i = blocks->len; i-- > 0;) {
			uint32_t block = g_array_index(blocks, uint32_t, i);

			if (is_current[block])
				continue;
			is_current[block] = true;
			if (block_step_back(lookahead, block))
				span_each (j, flow->previous[block])
					is_current[flow->neighbours[j]] = false;
		}
}

struct lookahead *lookahead_new(const struct events *events)
{
	const struct automaton *automaton = events->automaton;
	struct lookahead *lookahead = g_new(struct lookahead, 1);

	*lookahead = (struct lookahead){
		.events = events,
		.automaton = automaton,
		.pool = g_array_sized_new(FALSE, FALSE, sizeof(struct state_cost), 1024),
		.after = g_malloc0_n(events->list->len + 1, sizeof(*lookahead->after)),
		.at_block = g_malloc0_n(automaton->code->block_count, sizeof(*lookahead->at_block)),
		.costs = g_malloc(automaton->states->len),
		.rest = COST_DISAGREE,
		.least = UINT32_MAX,
		.first = UINT32_MAX,
		.queue = g_new0(uint32_t, automaton->states->len),
		.is_queued = g_new0(bool, automaton->states->len),
	};
	memset(lookahead->costs, UINT8_MAX, automaton->states->len);
	for (size_t i = 0; i < G_N_ELEMENTS(lookahead->tables); i++)
		lookahead->tables[i] = g_memdup2(lookahead->costs, automaton->states->len);
	offer(lookahead, automaton->end, 0);
	lookahead->outside = cost_to_go_finish(lookahead);
	blocks_step_back(lookahead);
	return lookahead;
}

void lookahead_free(struct lookahead *lookahead)
{
	if (!lookahead)
		return;
	g_array_unref(lookahead->pool);
	g_free(lookahead->queue);
	g_free(lookahead->is_queued);
	g_free(lookahead->after);
	g_free(lookahead->at_block);
	g_free(lookahead->costs);
	g_free(lookahead->tables[0]);
	g_free(lookahead->tables[1]);
	g_free(lookahead);
}
