#include "preprocess/lines/source_distance.h"

#include <string.h>

/* The weight of a statement that has a marker somewhere, and so should have had one here. */
#define MISSED_MARKER 2
#define MISSED_CALL 6

struct distance_query {
	const struct attribution_context *context;
	distance_visitor *visit;
	void *data;
};

static uint32_t node_weight(const struct attribution_context *context, uint32_t scope,
			    uint32_t index)
{
	const struct source_node *node = source_cfg_node(context->cfg_of[scope], index);

	if (node->kind == NODE_JOIN || node->kind == NODE_BRACE)
		return 0;
	if (node->reported)
		return node->kind == NODE_KEYWORD ? 1 : node->calls ? MISSED_CALL : MISSED_MARKER;
	return node->kind == NODE_JUMP || node->kind == NODE_KEYWORD ? 0 : 1;
}

/* Sets the weight between `start` and each node, ends excluded, going with or against the flow. */
static void distances_find(const struct attribution_context *context, uint32_t scope,
			   uint32_t start, const struct map_span *neighbours, uint32_t barred,
			   uint8_t *distances)
{
	const struct digraph *flow = &context->cfg_of[scope]->flow;
	g_autoptr(GArray) pending = array_new(uint32_t);

	memset(distances, DISTANCE_FAR, flow->count);
	g_array_append_val(pending, start);
	for (uint32_t done = 0; done < pending->len; done++) {
		uint32_t node = g_array_index(pending, uint32_t, done);
		uint32_t beyond = done ? distances[node] + node_weight(context, scope, node) : 0;

		span_each (i, neighbours[node])
			if (node != barred && beyond < distances[flow->neighbours[i]]) {
				distances[flow->neighbours[i]] = beyond;
				g_array_append_val(pending, flow->neighbours[i]);
			}
	}
}

static bool node_is_unavoidable(const struct attribution_context *context, uint32_t scope,
				uint32_t from, uint32_t to, uint32_t node)
{
	const struct digraph *flow = &context->cfg_of[scope]->flow;
	g_autofree uint8_t *distances = g_malloc(flow->count);

	distances_find(context, scope, from, flow->next, node, distances);
	return distances[to] == DISTANCE_FAR;
}

static void leg_visit(const struct distance_query *distance_query, uint32_t scope, uint32_t from,
		      uint32_t to, const uint8_t *before)
{
	const struct digraph *flow = &distance_query->context->cfg_of[scope]->flow;
	g_autofree uint8_t *after = g_malloc(flow->count);

	distances_find(distance_query->context, scope, to, flow->previous, MAP_NONE, after);
	for (uint32_t node = 0; node < flow->count; node++)
		if (node != from && node != to && before[node] + after[node] < before[to] &&
		    before[node] + node_weight(distance_query->context, scope, node) +
				    after[node] <=
			    before[to] + 1U)
			distance_query->visit(distance_query->data, scope, node,
					      node_is_unavoidable(distance_query->context, scope,
								  from, to, node));
}

static uint32_t leg_measure(const struct distance_query *distance_query, uint32_t scope,
			    uint32_t from, uint32_t to)
{
	const struct source_cfg *cfg = distance_query->context->cfg_of[scope];

	if (!cfg || from == MAP_NONE || to == MAP_NONE || to == 0 || from == cfg->closing_brace)
		return 0;
	/* A split-off tail starts wherever the head left off. */
	if (from == 0 &&
	    function_info_scope_is_split_tail(distance_query->context->debuginfo, scope))
		return 0;
	span_each (i, cfg->flow.next[from])
		if (cfg->flow.neighbours[i] == to)
			return 0;

	g_autofree uint8_t *distances = g_malloc(cfg->flow.count);

	distances_find(distance_query->context, scope, from, cfg->flow.next, MAP_NONE, distances);
	if (distance_query->visit && distances[to] && distances[to] < DISTANCE_FAR)
		leg_visit(distance_query, scope, from, to, distances);
	return distances[to];
}

static uint32_t scope_depth(const struct function_info *debuginfo, const struct place *place)
{
	return place->scope == MAP_NONE ? 0
					: function_info_scope(debuginfo, place->scope)->depth + 1;
}

static bool place_is_heading(const struct function_info *debuginfo, const struct place *place)
{
	const struct place *declared = &function_info_scope(debuginfo, place->scope)->declared;

	return place->line == declared->line && place->column == declared->column;
}

/* A statement without macros has one marker, so meeting that again means a way round a loop. */
static bool marker_repeats(const struct attribution_context *context, const struct place *from,
			   const struct place *to, uint32_t index)
{
	if (index == MAP_NONE || !place_same_line(from, to) || from->column != to->column)
		return false;

	const struct source_node *node = source_cfg_node(context->cfg_of[from->scope], index);

	return !node->calls && !node->hides_flow && node->kind != NODE_KEYWORD;
}

uint32_t source_distance(const struct attribution_context *context, const struct place *from,
			 const struct place *to, distance_visitor *visit, void *data)
{
	const struct function_info *debuginfo = context->debuginfo;
	struct distance_query distance_query = { context, visit, data };
	struct place start = from ? *from : (struct place){ .scope = MAP_NONE };
	struct place end = to ? *to : (struct place){ .scope = MAP_NONE };
	uint32_t weight = 0;
	bool end_is_call = false;

	/* Out of the scopes that the start is in, and into those of the end, until they meet. */
	while (start.scope != end.scope) {
		if (scope_depth(debuginfo, &start) >= scope_depth(debuginfo, &end)) {
			weight += leg_measure(&distance_query, start.scope,
					      context_node(context, &start), NODE_EXIT);
			start = function_info_scope(debuginfo, start.scope)->call;
			continue;
		}
		weight += leg_measure(&distance_query, end.scope, 0, context_node(context, &end));
		if (end.scope && (end_is_call || !place_is_heading(debuginfo, &end)))
			weight += MISSED_MARKER;
		end = function_info_scope(debuginfo, end.scope)->call;
		end_is_call = true;
	}
	if (start.scope != MAP_NONE) {
		uint32_t first = context_node(context, &start), last = context_node(context, &end);

		if (first != last)
			weight += leg_measure(&distance_query, start.scope, first, last);
		else if (from && to && marker_repeats(context, from, to, first))
			weight += leg_measure(&distance_query, start.scope, first, last) %
				  DISTANCE_FAR;
		if (end_is_call && (first == MAP_NONE || last == MAP_NONE ? start.line != end.line
									  : first != last))
			weight += MISSED_MARKER;
	}
	return MIN(weight, DISTANCE_FAR);
}
