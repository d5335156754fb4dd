#include "lib/flow/statement_counts.h"

void in_edges_init(struct in_edges *in_edges, const struct map *map)
{
	uint32_t *first = g_new0(uint32_t, map->blocks->len + 2);
	uint32_t *edges = g_new0(uint32_t, map->edges->len + 1);

	map_each (edge, map)
		first[edge->to + 2]++;
	for (uint32_t i = 2; i < map->blocks->len + 2; i++)
		first[i] += first[i - 1];
	map_each (edge, map)
		edges[first[edge->to + 1]++] = map_edge_index(map, edge);
	*in_edges = (struct in_edges){ .map = map, .first = first, .edges = edges };
}

void in_edges_clear(struct in_edges *in_edges)
{
	g_free(in_edges->first);
	g_free(in_edges->edges);
}

uint32_t edge_straight_on(const struct map *map, uint32_t edge)
{
	const struct map_block *block = map_block(map, map_edge(map, edge)->to);

	return block_runs_straight_on(block) ? block->edges.first : MAP_NONE;
}

/* The sum over the edges into a block, but for one. */
static struct count others_count(const struct in_edges *in_edges, const struct flow *flow,
				 uint32_t block, uint32_t own)
{
	struct count sum = { 0 };

	span_each (i, in_edges_of(in_edges, block))
		if (in_edges->edges[i] != own)
			sum = (struct count){
				count_sum(sum.low, flow->edges[in_edges->edges[i]].low),
				count_sum(sum.high, flow->edges[in_edges->edges[i]].high)
			};
	return sum;
}

static struct count count_from_outside(const struct in_edges *in_edges, const struct flow *flow,
				       uint32_t block)
{
	const struct map *map = in_edges->map;
	struct count all = flow->blocks[block],
		     others = others_count(in_edges, flow, block, MAP_NONE);
	bool is_entry =
		map_machine_function(map, map_block(map, block)->machine_function)->blocks.first ==
		block;
	uint64_t low = MAX(count_excess(all.low, others.high), is_entry && all.low);

	return (struct count){ low, all.high == COUNT_UNBOUNDED
					    ? all.high
					    : MAX(low, count_excess(all.high, others.low)) };
}

static uint64_t via_key(struct flow_point point)
{
	return (uint64_t)point.via << 32 |
	       (point.edge == MAP_NONE ? 2 * point.block : 2 * point.edge + 1);
}

void flow_note_via(struct flow *flow, struct flow_point flow_point)
{
	g_hash_table_add(flow->seen_vias,
			 g_memdup2(&(uint64_t){ via_key(flow_point) }, sizeof(uint64_t)));
}

/*
 * Several paths share the code from the end of `via`, and `all` of them got as far as the
 * statement. Those that did not may have come by any edge.
 */
static struct count count_via(const struct in_edges *in_edges, const struct flow *flow,
			      struct flow_point point, struct count all)
{
	const struct map *map = in_edges->map;
	struct count own = flow->edges[point.via];
	uint64_t others = 0,
		 seen = g_hash_table_contains(flow->seen_vias, &(uint64_t){ via_key(point) });

	for (uint32_t edge = point.via, i = 0; edge != MAP_NONE;
	     edge = edge_straight_on(map, edge), i++) {
		uint32_t block = map_edge(map, edge)->to;

		others = count_sum(others, others_count(in_edges, flow, block, edge).high);
		if (i == MAX_STRAIGHT_EDGES || map_block(map, block)->flags & BLOCK_OPEN_IN) {
			others = COUNT_UNBOUNDED;
			break;
		}
	}

	uint64_t high = MIN(own.high, all.high);

	return (struct count){ MIN(MAX(count_excess(all.low, others), seen), high), high };
}

/* One outcome of a select may have been counted, or the other, or neither. */
static struct count count_of_select(const struct flow *flow, uint32_t block, bool value)
{
	struct count all = flow->blocks[block], own = flow->selects[block][value],
		     other = flow->selects[block][!value];
	uint64_t low = MAX(own.low, count_excess(all.low, other.high));
	uint64_t rest = all.high == COUNT_UNBOUNDED ? all.high : count_excess(all.high, other.low);

	return (struct count){ .low = low, .high = MAX(low, MIN(own.high, rest)) };
}

struct count flow_point_count(const struct in_edges *in_edges, const struct flow *flow,
			      struct flow_point flow_point)
{
	struct count count = flow_point.edge == MAP_NONE ? flow->blocks[flow_point.block]
							 : flow->edges[flow_point.edge];

	if (flow_point.flags & STATEMENT_UNREACHABLE)
		return (struct count){ 0 };
	if (flow_point.flags & STATEMENT_UNOBSERVABLE)
		return (struct count){ .high = COUNT_UNBOUNDED };
	if (flow_point.flags & STATEMENT_FROM_OUTSIDE)
		return count_from_outside(in_edges, flow, flow_point.block);
	if (flow_point.flags & (STATEMENT_IF_FALSE | STATEMENT_IF_TRUE))
		return count_of_select(flow, flow_point.block,
				       flow_point.flags & STATEMENT_IF_TRUE);
	if (flow_point.flags & STATEMENT_VIA)
		return count_via(in_edges, flow, flow_point, count);
	return count;
}

static void in_edges_mark(const struct in_edges *in_edges, uint32_t block, bool *edges)
{
	span_each (i, in_edges_of(in_edges, block))
		edges[in_edges->edges[i]] = true;
}

void flow_point_mark(const struct in_edges *in_edges, struct flow_point flow_point, bool *blocks,
		     bool *edges)
{
	const struct map *map = in_edges->map;

	if (flow_point.flags & STATEMENT_UNREACHABLE)
		return;
	if (flow_point.edge == MAP_NONE)
		blocks[flow_point.block] = true;
	else
		edges[flow_point.edge] = true;
	if (flow_point.flags & STATEMENT_FROM_OUTSIDE)
		in_edges_mark(in_edges, flow_point.block, edges);
	if (!(flow_point.flags & STATEMENT_VIA))
		return;
	for (uint32_t edge = flow_point.via, i = 0; edge != MAP_NONE && i < MAX_STRAIGHT_EDGES;
	     edge = edge_straight_on(map, edge), i++)
		in_edges_mark(in_edges, map_edge(map, edge)->to, edges);
}
