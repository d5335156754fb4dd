/* Random flow graphs and random executions of them, for properties that must hold for all. */
#pragma once

#include "lib/flow/solver.h"

/* How often everything really ran. */
struct execution {
	uint64_t *blocks, *edges;
	struct leak *leaks;
};

static inline uint32_t random_below(GRand *random, uint32_t limit)
{
	return (uint32_t)g_rand_int_range(random, 0, (gint32)limit);
}

static inline void random_add_edges(struct map *map, GRand *random, uint32_t from, uint32_t size)
{
	static const uint32_t ends[] = { END_FALLS, END_JUMPS,	  END_BRANCHES, END_BRANCHES,
					 END_CALLS, END_BRANCHES, END_CALLS,	END_SWITCHES };
	struct map_block *block = map_block(map, from);
	bool leaves = from == size - 1 || random_below(random, 20) == 0;
	uint32_t end = ends[random_below(random, G_N_ELEMENTS(ends))];
	uint32_t ways = end == END_SWITCHES ? 4 : end == END_BRANCHES ? 2 : 1;
	uint32_t to = end == END_JUMPS ? random_below(random, size) : from + 1;

	block->end = leaves ? END_RETURNS : end;
	block->edges.first = map->edges->len;
	for (; !leaves && block->edges.count < ways; to = random_below(random, size)) {
		span_each (edge, block->edges)
			if (map_edge(map, edge)->to == to)
				return;
		block->edges.count =
			map_add(edge, map, .from = from, .to = to) + 1 - block->edges.first;
	}
}

/* One machine function, in which every block has the site of its own index. */
static inline struct map *random_map(GRand *random, uint32_t size, enum object_kind kind)
{
	struct map *map = map_new();
	uint32_t object = map_add(object, map, .kind = kind);
	uint32_t machine_function = map_add(machine_function, map, .symbol = "f", .object = object,
					    .blocks = { 0, size });

	for (uint32_t i = 0; i < size; i++) {
		uint32_t site =
			map_add(site, map, .kind = SITE_BLOCK, .block = i, .request = MAP_NONE,
				.address = 16 * i, .filter = "", .refusal = "");
		uint32_t block =
			map_add(block, map, .address = 16 * i, .size = 16, .site = site,
				.machine_function = machine_function, .callee = "",
				.unprobeable = "", .flags = BLOCK_WANTED | (i ? 0 : BLOCK_OPEN_IN));

		random_add_edges(map, random, block, size);
	}
	return map;
}

static inline struct execution execution_new(const struct map *map)
{
	return (struct execution){ g_new0(uint64_t, map->blocks->len),
				   g_new0(uint64_t, map->edges->len),
				   g_new0(struct leak, map->blocks->len) };
}

static inline void execution_clear(struct execution *execution)
{
	g_free(execution->blocks);
	g_free(execution->edges);
	g_free(execution->leaks);
}

typedef struct execution Execution;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Execution, execution_clear)

/* Goes on from the bottom of a block until it returns, or is cut off after `steps` blocks. */
static inline void execution_continue(struct execution *execution, const struct map *map,
				      GRand *random, uint32_t block, uint32_t steps)
{
	for (; steps && map_block(map, block)->edges.count; steps--) {
		struct map_span edges = map_block(map, block)->edges;
		uint32_t edge = edges.first + random_below(random, edges.count);

		block = map_edge(map, edge)->to;
		execution->edges[edge]++;
		execution->blocks[block]++;
	}
	execution->leaks[block].lost++;
}

static inline void execution_call(struct execution *execution, const struct map *map, GRand *random,
				  uint32_t steps)
{
	execution->blocks[0]++;
	execution_continue(execution, map, random, 0, steps);
}

/* A task that was in mid-function when counting began. */
static inline void execution_resume(struct execution *execution, const struct map *map,
				    GRand *random, uint32_t block, uint32_t steps)
{
	execution->leaks[block].gained++;
	execution_continue(execution, map, random, block, steps);
}

static inline void execution_assert_within(const struct execution *execution, const struct map *map,
					   const struct flow *flow)
{
	for (uint32_t i = 0; i < map->blocks->len; i++) {
		g_assert_cmpuint(flow->blocks[i].low, <=, execution->blocks[i]);
		g_assert_cmpuint(flow->blocks[i].high, >=, execution->blocks[i]);
	}
	for (uint32_t i = 0; i < map->edges->len; i++) {
		g_assert_cmpuint(flow->edges[i].low, <=, execution->edges[i]);
		g_assert_cmpuint(flow->edges[i].high, >=, execution->edges[i]);
	}
}
