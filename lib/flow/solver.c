#include "lib/flow/solver.h"

#include "lib/flow/network.h"

static struct count *counts_new(guint length)
{
	struct count *counts = g_new(struct count, length);

	for (guint i = 0; i < length; i++)
		counts[i] = (struct count){ 0, COUNT_UNBOUNDED };
	return counts;
}

static struct leak block_leak(const struct map_block *block)
{
	bool leaves = block->flags & BLOCK_OPEN_OUT || !block->edges.count ||
		      block->end == END_RETURNS || block->end == END_TAIL_CALLS;

	if (block->end == END_CALLS && block->edges.count)
		return (struct leak){ .lost = COUNT_UNBOUNDED, .gained = COUNT_UNBOUNDED };
	return (struct leak){ .lost = leaves ? COUNT_UNBOUNDED : 0 };
}

struct flow *flow_new(const struct map *map)
{
	struct flow *flow = g_new(struct flow, 1);

	flow->blocks = counts_new(map->blocks->len);
	flow->edges = counts_new(map->edges->len);
	flow->sites = counts_new(map->sites->len);
	flow->selects = (void *)counts_new(2 * map->blocks->len);
	flow->seen_vias = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	flow->leaks = g_new(struct leak, map->blocks->len);
	map_each (block, map)
		flow->leaks[map_block_index(map, block)] = block_leak(block);
	return flow;
}

void flow_free(struct flow *flow)
{
	if (!flow)
		return;
	g_free(flow->blocks);
	g_free(flow->edges);
	g_free(flow->sites);
	g_free(flow->selects);
	g_free(flow->leaks);
	g_hash_table_unref(flow->seen_vias);
	g_free(flow);
}

/* A block is an arc from its top to its bottom. */
static uint32_t node_top(const struct map_machine_function *machine_function, uint32_t block)
{
	return 1 + 2 * (block - machine_function->blocks.first);
}

static void arc_add(GArray *arcs, uint32_t from, uint32_t to, struct count count)
{
	g_array_append_vals(arcs, &(struct network_arc){ from, to, count }, 1);
}

static void arcs_add_counted(GArray *arcs, const struct flow *flow, const struct map *map,
			     const struct map_machine_function *machine_function)
{
	span_each (block, machine_function->blocks) {
		uint32_t top = node_top(machine_function, block);

		arc_add(arcs, top, top + 1, flow->blocks[block]);
		span_each (edge, map_block(map, block)->edges)
			arc_add(arcs, top + 1, node_top(machine_function, map_edge(map, edge)->to),
				flow->edges[edge]);
	}
}

static void arcs_store_counted(const GArray *arcs, struct flow *flow, const struct map *map,
			       const struct map_machine_function *machine_function)
{
	const struct network_arc *arc = (const struct network_arc *)arcs->data;

	span_each (block, machine_function->blocks) {
		flow->blocks[block] = arc++->count;
		span_each (edge, map_block(map, block)->edges)
			flow->edges[edge] = arc++->count;
	}
}

static void arcs_add_leaks(GArray *arcs, const struct flow *flow, const struct map *map,
			   const struct map_machine_function *machine_function)
{
	span_each (block, machine_function->blocks) {
		uint32_t top = node_top(machine_function, block);
		struct leak leak = flow->leaks[block];

		if (map_block_is_open(map, block))
			arc_add(arcs, NETWORK_OUTSIDE, top, (struct count){ 0, COUNT_UNBOUNDED });
		if (leak.lost)
			arc_add(arcs, top + 1, NETWORK_OUTSIDE, (struct count){ 0, leak.lost });
		if (leak.gained)
			arc_add(arcs, NETWORK_OUTSIDE, top + 1, (struct count){ 0, leak.gained });
	}
}

/* Changes nothing if the counts contradict each other. `arcs` is room to work in. */
static bool machine_function_solve(struct flow *flow, const struct map *map,
				   const struct map_machine_function *machine_function,
				   GArray *arcs)
{
	g_array_set_size(arcs, 0);
	arcs_add_counted(arcs, flow, map, machine_function);
	arcs_add_leaks(arcs, flow, map, machine_function);
	if (!network_narrow((struct network_arc *)arcs->data, arcs->len,
			    1 + 2 * machine_function->blocks.count))
		return false;
	arcs_store_counted(arcs, flow, map, machine_function);
	return true;
}

unsigned int flow_solve(struct flow *flow, const struct map *map)
{
	g_autoptr(GArray) arcs = array_new(struct network_arc);
	unsigned int contradicted = 0;

	map_each (machine_function, map) {
		if (machine_function_solve(flow, map, machine_function, arcs))
			continue;
		contradicted++;
		span_each (block, machine_function->blocks)
			flow->leaks[block] = (struct leak){ COUNT_UNBOUNDED, COUNT_UNBOUNDED };
		machine_function_solve(flow, map, machine_function, arcs);
	}
	return contradicted;
}
