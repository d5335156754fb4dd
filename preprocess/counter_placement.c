#include "preprocess/counter_placement.h"

#include "lib/flow/needed_counts.h"
#include "lib/flow/regions.h"

#define COSTLY_KERNEL_SITES 1000

/* Each sweep carries the guess once more round every loop. */
#define HEAT_SWEEPS 12
/* Cold parts are linked far from their function. */
#define COLD_DISTANCE 0x10000

bool counters_are_costly(const struct map *map)
{
	unsigned int sites = 0;

	map_each (site, map)
		sites += map_site_object(map, site)->kind != OBJECT_USER;
	return sites > COSTLY_KERNEL_SITES;
}

/* Compilers lay the likely way out straight, and close loops with short branches back. */
static double edge_weight(const struct map *map, const struct map_edge *edge)
{
	uint64_t from = map_block(map, edge->from)->address;
	const struct map_block *to = map_block(map, edge->to);

	if (edge->kind == EDGE_FAULT || to->end == END_TRAPS ||
	    MAX(from, to->address) - MIN(from, to->address) > COLD_DISTANCE)
		return 0.01;
	if (edge->kind == EDGE_FALL)
		return 2;
	return to->address <= from ? 8 : 1;
}

/* A guess at how often each block runs for each call of its machine function. */
static double *blocks_guess_heat(const struct map *map)
{
	double *heat = g_new0(double, map->blocks->len);
	g_autofree double *arriving = g_new0(double, map->blocks->len);

	map_each (machine_function, map)
		arriving[machine_function->blocks.first] = 1;
	for (int sweep = 0; sweep < HEAT_SWEEPS; sweep++)
		for (uint32_t block = 0; block < map->blocks->len; block++) {
			struct map_span edges = map_block(map, block)->edges;
			double passing = arriving[block], total = 0;

			arriving[block] = 0;
			heat[block] += passing;
			span_each (edge, edges)
				total += edge_weight(map, map_edge(map, edge));
			span_each (edge, edges)
				arriving[map_edge(map, edge)->to] +=
					passing * edge_weight(map, map_edge(map, edge)) / total;
		}
	return heat;
}

static int heat_compare(const void *one, const void *other, void *data)
{
	const double *heat = data;

	return COMPARE(heat[*(const uint32_t *)other], heat[*(const uint32_t *)one]);
}

static bool block_is_in_user(const struct map *map, const struct map_block *block)
{
	return map_object(map, map_machine_function(map, block->machine_function)->object)->kind ==
	       OBJECT_USER;
}

static uint32_t *blocks_count_ways_in(const struct map *map)
{
	uint32_t *ways_in = g_new0(uint32_t, map->blocks->len);

	map_each (edge, map)
		ways_in[edge->to]++;
	for (uint32_t block = 0; block < map->blocks->len; block++)
		ways_in[block] += map_block_is_open(map, block);
	return ways_in;
}

/* Marks the blocks whose counts give that of the edge, and tells whether so few do. */
static bool edge_need_blocks(const struct map *map, const struct map_edge *edge,
			     const uint32_t *ways_in, bool *essential)
{
	bool told = true;

	if (ways_in[edge->to] == 1)
		return essential[edge->to] = true;
	essential[edge->from] = true;
	span_each (i, map_block(map, edge->from)->edges) {
		uint32_t other = map_edge(map, i)->to;

		if (other != edge->to) {
			essential[other] = true;
			told &= ways_in[other] == 1;
		}
	}
	return told;
}

/*
 * For each block, whether the report depends on its count. Where that of an edge or of a block
 * without a site takes more to work out, it depends on all that border its region.
 */
static bool *blocks_find_essential(const struct map *map, struct regions *regions)
{
	g_autoptr(Demand) demand = demand_new(map);
	g_autofree uint32_t *ways_in = blocks_count_ways_in(map);
	g_autofree bool *intricate = g_new0(bool, regions_limit(regions));
	bool *essential = g_steal_pointer(&demand->blocks);

	map_each (edge, map)
		if (demand->edges[map_edge_index(map, edge)] &&
		    !edge_need_blocks(map, edge, ways_in, essential))
			intricate[region_below(regions, edge->from)] = true;
	for (uint32_t i = 0; i < map->blocks->len; i++)
		if (essential[i] && !map_block_is_probed(map, map_block(map, i)))
			intricate[region_below(regions, i)] = true;
	for (uint32_t i = 0; i < map->blocks->len; i++)
		essential[i] |=
			intricate[region_above(regions, i)] || intricate[region_below(regions, i)];
	return essential;
}

/* Drops the block's site if that leaves its regions closed, and an essential count derivable. */
static void needs_try_drop(const struct map *map, struct regions *regions, uint32_t block,
			   bool essential, bool *needed)
{
	uint32_t above = region_above(regions, block), below = region_below(regions, block);

	if (above == REGION_OUTSIDE || below == REGION_OUTSIDE || (essential && above == below))
		return;
	regions_join_at(regions, block);
	needed[map_block(map, block)->site] = false;
}

/*
 * Blocks that the report does not depend on go first, as the loops that they leave uncounted must
 * hold no other. Then hot ones: they cost most to count, and a little doubt cannot make them
 * unsure.
 */
static void needs_drop_derivable(const struct map *map, const struct counter_options *options,
				 bool *needed)
{
	g_autofree bool *measured = g_new(bool, map->blocks->len);
	g_autofree double *heat = blocks_guess_heat(map);
	g_autoptr(GArray) candidates = array_new(uint32_t);

	for (uint32_t i = 0; i < map->blocks->len; i++) {
		const struct map_block *block = map_block(map, i);

		measured[i] = map_block_is_probed(map, block);
		if (measured[i] && needed[block->site] &&
		    !(options->every_user_block && block_is_in_user(map, block)))
			g_array_append_val(candidates, i);
	}
	g_array_sort_with_data(candidates, heat_compare, heat);

	g_autoptr(Regions) regions = regions_new(map, measured, options->trust_kernel_calls);
	g_autofree bool *essential = blocks_find_essential(map, regions);

	for (int pass = false; pass <= true; pass++)
		array_each (uint32_t, block, candidates)
			if (essential[*block] == pass)
				needs_try_drop(map, regions, *block, pass, needed);
}

/* Whether the block ran just if one of its successors did, and each of those can tell. */
static bool block_is_told_by_successors(const struct map *map, const struct map_block *block,
					const uint32_t *ways_in)
{
	if (block->flags & BLOCK_OPEN_OUT || !block->edges.count ||
	    (block->end != END_BRANCHES && block->end != END_SWITCHES))
		return false;
	span_each (edge, block->edges) {
		uint32_t to = map_edge(map, edge)->to;

		if (ways_in[to] != 1 || !map_block_is_probed(map, map_block(map, to)))
			return false;
	}
	return true;
}

/* A program can crash between a block and its successors, and nothing would show it. */
static void needs_drop_implied(const struct map *map, bool *needed)
{
	g_autofree uint32_t *ways_in = blocks_count_ways_in(map);

	map_each (block, map)
		if (block->site != MAP_NONE && !block_is_in_user(map, block) &&
		    block_is_told_by_successors(map, block, ways_in))
			needed[block->site] = false;
}

unsigned int counters_choose(const struct map *map, const struct counter_options *options,
			     const bool *installed, bool *needed)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < map->sites->len; i++)
		needed[i] = !installed[i] && !*map_site(map, i)->refusal;
	if (!options->every_block && options->once)
		needs_drop_implied(map, needed);
	else if (!options->every_block)
		needs_drop_derivable(map, options, needed);
	for (uint32_t i = 0; i < map->sites->len; i++)
		count += needed[i];
	return count;
}
