#include "lib/flow/regions.h"

/* Disjoint sets of the tops and bottoms of blocks. A set is known by its lowest member. */
struct regions {
	uint32_t *parents;
	uint32_t limit;
};

static uint32_t top_of(uint32_t block)
{
	return 1 + 2 * block;
}

static uint32_t bottom_of(uint32_t block)
{
	return 2 + 2 * block;
}

static uint32_t region_find(struct regions *regions, uint32_t member)
{
	uint32_t *parents = regions->parents;

	while (parents[member] != member)
		member = parents[member] = parents[parents[member]];
	return member;
}

static void regions_join(struct regions *regions, uint32_t one, uint32_t other)
{
	one = region_find(regions, one);
	other = region_find(regions, other);
	regions->parents[MAX(one, other)] = MIN(one, other);
}

static bool block_leaks(const struct map_block *block, bool trusted)
{
	if (block->flags & BLOCK_OPEN_OUT || block->end == END_RETURNS ||
	    block->end == END_TAIL_CALLS)
		return true;
	if (block->end == END_CALLS || (block->end == END_TRAPS && !block->edges.count))
		return !trusted;
	return !block->edges.count;
}

struct regions *regions_new(const struct map *map, const bool *measured, bool trust_kernel_calls)
{
	struct regions *regions = g_new(struct regions, 1);

	regions->limit = top_of(map->blocks->len);
	regions->parents = g_new(uint32_t, regions->limit);
	for (uint32_t i = 0; i < regions->limit; i++)
		regions->parents[i] = i;
	map_each (block, map) {
		uint32_t index = map_block_index(map, block);
		const struct map_machine_function *machine_function =
			map_machine_function(map, block->machine_function);
		bool user = map_object(map, machine_function->object)->kind == OBJECT_USER;

		if (map_block_is_open(map, index))
			regions_join(regions, top_of(index), REGION_OUTSIDE);
		if (block_leaks(block, trust_kernel_calls && !user))
			regions_join(regions, bottom_of(index), REGION_OUTSIDE);
		if (!measured[index])
			regions_join_at(regions, index);
	}
	map_each (edge, map)
		regions_join(regions, bottom_of(edge->from), top_of(edge->to));
	return regions;
}

void regions_free(struct regions *regions)
{
	if (!regions)
		return;
	g_free(regions->parents);
	g_free(regions);
}

uint32_t regions_limit(const struct regions *regions)
{
	return regions->limit;
}

uint32_t region_above(struct regions *regions, uint32_t block)
{
	return region_find(regions, top_of(block));
}

uint32_t region_below(struct regions *regions, uint32_t block)
{
	return region_find(regions, bottom_of(block));
}

void regions_join_at(struct regions *regions, uint32_t block)
{
	regions_join(regions, top_of(block), bottom_of(block));
}
