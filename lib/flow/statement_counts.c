#include "lib/flow/statement_counts.h"

void arrivals_init(struct arrivals *arrivals, const struct map *map)
{
	uint32_t *first = g_new0(uint32_t, map->blocks->len + 2);
	uint32_t *edges = g_new0(uint32_t, map->edges->len + 1);

	map_each (edge, map)
		first[edge->to + 2]++;
	for (uint32_t i = 2; i < map->blocks->len + 2; i++)
		first[i] += first[i - 1];
	map_each (edge, map)
		edges[first[edge->to + 1]++] = map_edge_index(map, edge);
	*arrivals = (struct arrivals){ .map = map, .first = first, .edges = edges };
}

void arrivals_clear(struct arrivals *arrivals)
{
	g_free(arrivals->first);
	g_free(arrivals->edges);
}

uint32_t edge_straight_on(const struct map *map, uint32_t edge)
{
	const struct map_block *block = map_block(map, map_edge(map, edge)->to);

	return block_runs_straight_on(block) ? block->edges.first : MAP_NONE;
}

/* The sum over the edges into a block, but for one. */
static struct count others_count(const struct arrivals *arrivals, const struct flow *flow,
				 uint32_t block, uint32_t own)
{
	struct count sum = { 0 };

	span_each (i, arrivals_of(arrivals, block))
		if (arrivals->edges[i] != own)
			sum = (struct count){
				count_sum(sum.low, flow->edges[arrivals->edges[i]].low),
				count_sum(sum.high, flow->edges[arrivals->edges[i]].high)
			};
	return sum;
}

static struct count count_from_outside(const struct arrivals *arrivals, const struct flow *flow,
				       uint32_t block)
{
	const struct map *map = arrivals->map;
	struct count all = flow->blocks[block],
		     others = others_count(arrivals, flow, block, MAP_NONE);
	bool is_entry =
		map_machine_function(map, map_block(map, block)->machine_function)->blocks.first ==
		block;
	uint64_t low = MAX(count_excess(all.low, others.high), is_entry && all.low);

	return (struct count){ low, all.high == COUNT_UNBOUNDED
					    ? all.high
					    : MAX(low, count_excess(all.high, others.low)) };
}

/*
 * Several paths share the code from the end of `via`, and `all` of them got as far as the
 * statement. Those that did not may have come by any edge.
 */
static struct count count_via(const struct arrivals *arrivals, const struct flow *flow,
			      uint32_t via, struct count all)
{
	const struct map *map = arrivals->map;
	struct count own = flow->edges[via];
	uint64_t others = 0;

	for (uint32_t edge = via, i = 0; edge != MAP_NONE;
	     edge = edge_straight_on(map, edge), i++) {
		uint32_t block = map_edge(map, edge)->to;

		others = count_sum(others, others_count(arrivals, flow, block, edge).high);
		if (i == MAX_STRAIGHT_EDGES || map_block(map, block)->flags & BLOCK_OPEN_IN) {
			others = COUNT_UNBOUNDED;
			break;
		}
	}

	uint64_t high = MIN(own.high, all.high);

	return (struct count){ MIN(count_excess(all.low, others), high), high };
}

struct count occasion_count(const struct arrivals *arrivals, const struct flow *flow,
			    struct occasion occasion)
{
	struct count count = occasion.edge == MAP_NONE ? flow->blocks[occasion.block]
						       : flow->edges[occasion.edge];

	if (occasion.flags & STATEMENT_UNREACHABLE)
		return (struct count){ 0 };
	if (occasion.flags & STATEMENT_FROM_OUTSIDE)
		return count_from_outside(arrivals, flow, occasion.block);
	if (occasion.flags & STATEMENT_VIA)
		return count_via(arrivals, flow, occasion.via, count);
	return count;
}

static void arrivals_mark(const struct arrivals *arrivals, uint32_t block, bool *edges)
{
	span_each (i, arrivals_of(arrivals, block))
		edges[arrivals->edges[i]] = true;
}

void occasion_mark(const struct arrivals *arrivals, struct occasion occasion, bool *blocks,
		   bool *edges)
{
	const struct map *map = arrivals->map;

	if (occasion.flags & STATEMENT_UNREACHABLE)
		return;
	if (occasion.edge == MAP_NONE)
		blocks[occasion.block] = true;
	else
		edges[occasion.edge] = true;
	if (occasion.flags & STATEMENT_FROM_OUTSIDE)
		arrivals_mark(arrivals, occasion.block, edges);
	if (!(occasion.flags & STATEMENT_VIA))
		return;
	for (uint32_t edge = occasion.via, i = 0; edge != MAP_NONE && i < MAX_STRAIGHT_EDGES;
	     edge = edge_straight_on(map, edge), i++)
		arrivals_mark(arrivals, map_edge(map, edge)->to, edges);
}
