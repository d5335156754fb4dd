#include "preprocess/lines/detour.h"

#include <string.h>

/* The weight of a statement that has a marker somewhere, and so should have had one here. */
#define MISSED_MARKER 2
#define MISSED_CALL 6

struct journey {
	const struct trail *trail;
	detour_visitor *visit;
	void *context;
};

static uint32_t node_weight(const struct trail *trail, uint32_t scope, uint32_t index)
{
	const struct source_node *node = source_cfg_node(trail->cfg_of[scope], index);

	if (node->kind == NODE_JOIN || node->kind == NODE_BRACE)
		return 0;
	if (node->reported)
		return node->kind == NODE_KEYWORD ? 1 : node->calls ? MISSED_CALL : MISSED_MARKER;
	return node->kind == NODE_JUMP || node->kind == NODE_KEYWORD ? 0 : 1;
}

/* Sets the weight between `start` and each node, ends excluded, going with or against the flow. */
static void distances_find(const struct trail *trail, uint32_t scope, uint32_t start,
			   const struct map_span *neighbours, uint32_t barred, uint8_t *distances)
{
	const struct digraph *flow = &trail->cfg_of[scope]->flow;
	g_autoptr(GArray) pending = array_new(uint32_t);

	memset(distances, DETOUR_FAR, flow->count);
	g_array_append_val(pending, start);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t node = g_array_index(pending, uint32_t, done);
		uint32_t beyond = done ? distances[node] + node_weight(trail, scope, node) : 0;

		span_each (i, neighbours[node])
			if (node != barred && beyond < distances[flow->neighbours[i]]) {
				distances[flow->neighbours[i]] = beyond;
				g_array_append_val(pending, flow->neighbours[i]);
			}
	}
}

static bool node_is_unavoidable(const struct trail *trail, uint32_t scope, uint32_t from,
				uint32_t to, uint32_t node)
{
	const struct digraph *flow = &trail->cfg_of[scope]->flow;
	g_autofree uint8_t *distances = g_malloc(flow->count);

	distances_find(trail, scope, from, flow->next, node, distances);
	return distances[to] == DETOUR_FAR;
}

static void leg_visit(const struct journey *journey, uint32_t scope, uint32_t from, uint32_t to,
		      const uint8_t *before)
{
	const struct digraph *flow = &journey->trail->cfg_of[scope]->flow;
	g_autofree uint8_t *after = g_malloc(flow->count);

	distances_find(journey->trail, scope, to, flow->previous, MAP_NONE, after);
	for (uint32_t node = 0; node < flow->count; node++)
		if (node != from && node != to && before[node] + after[node] < before[to] &&
		    before[node] + node_weight(journey->trail, scope, node) + after[node] <=
			    before[to] + 1U)
			journey->visit(journey->context, scope, node,
				       node_is_unavoidable(journey->trail, scope, from, to, node));
}

static uint32_t leg_measure(const struct journey *journey, uint32_t scope, uint32_t from,
			    uint32_t to)
{
	const struct source_cfg *cfg = journey->trail->cfg_of[scope];

	if (!cfg || from == MAP_NONE || to == MAP_NONE || to == 0 || from == cfg->closing_brace)
		return 0;
	/* A split-off tail starts wherever the head left off. */
	if (from == 0 && body_scope_is_split_tail(journey->trail->body, scope))
		return 0;
	span_each (i, cfg->flow.next[from])
		if (cfg->flow.neighbours[i] == to)
			return 0;

	g_autofree uint8_t *distances = g_malloc(cfg->flow.count);

	distances_find(journey->trail, scope, from, cfg->flow.next, MAP_NONE, distances);
	if (journey->visit && distances[to] && distances[to] < DETOUR_FAR)
		leg_visit(journey, scope, from, to, distances);
	return distances[to];
}

static uint32_t scope_depth(const struct body *body, const struct place *place)
{
	return place->scope == MAP_NONE ? 0 : body_scope(body, place->scope)->depth + 1;
}

static bool place_is_heading(const struct body *body, const struct place *place)
{
	const struct place *declared = &body_scope(body, place->scope)->declared;

	return place->line == declared->line && place->column == declared->column;
}

/* A statement without macros has one marker, so meeting that again means a way round a loop. */
static bool marker_repeats(const struct trail *trail, const struct place *from,
			   const struct place *to, uint32_t index)
{
	if (index == MAP_NONE || !place_same_line(from, to) || from->column != to->column)
		return false;

	const struct source_node *node = source_cfg_node(trail->cfg_of[from->scope], index);

	return !node->calls && !node->hides_flow && node->kind != NODE_KEYWORD;
}

uint32_t detour_measure(const struct trail *trail, const struct place *from, const struct place *to,
			detour_visitor *visit, void *context)
{
	const struct body *body = trail->body;
	struct journey journey = { trail, visit, context };
	struct place start = from ? *from : (struct place){ .scope = MAP_NONE };
	struct place end = to ? *to : (struct place){ .scope = MAP_NONE };
	uint32_t weight = 0;
	bool end_is_call = false;

	/* Out of the scopes that the start is in, and into those of the end, until they meet. */
	while (start.scope != end.scope) {
		if (scope_depth(body, &start) >= scope_depth(body, &end)) {
			weight += leg_measure(&journey, start.scope, trail_node(trail, &start),
					      NODE_EXIT);
			start = body_scope(body, start.scope)->call;
			continue;
		}
		weight += leg_measure(&journey, end.scope, 0, trail_node(trail, &end));
		if (end.scope && (end_is_call || !place_is_heading(body, &end)))
			weight += MISSED_MARKER;
		end = body_scope(body, end.scope)->call;
		end_is_call = true;
	}
	if (start.scope != MAP_NONE) {
		uint32_t first = trail_node(trail, &start), last = trail_node(trail, &end);

		if (first != last)
			weight += leg_measure(&journey, start.scope, first, last);
		else if (from && to && marker_repeats(trail, from, to, first))
			weight += leg_measure(&journey, start.scope, first, last) % DETOUR_FAR;
		if (end_is_call && (first == MAP_NONE || last == MAP_NONE ? start.line != end.line
									  : first != last))
			weight += MISSED_MARKER;
	}
	return MIN(weight, DETOUR_FAR);
}
