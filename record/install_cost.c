#include "record/install_cost.h"

#include <elf.h>

#define JUMP_SIZE 5
#define MAX_MOVE 64

/* Fitted to a profile. The rest of a site's work takes as long as decoding this many bytes. */
#define SITE_OVERHEAD 4000
/* With this many kprobes, searching the table takes as long as decoding. */
#define CROWDED_TABLE 2000

static bool site_is_x86_kprobe(const struct map *map, const struct map_site *site)
{
	const struct map_object *object = map_site_object(map, site);

	return object->kind != OBJECT_USER && object->machine == EM_X86_64;
}

static bool *blocks_find_jumped_to(const struct map *map)
{
	bool *targets = g_new0(bool, map->blocks->len);

	map_each (edge, map)
		targets[edge->to] |= edge->kind == EDGE_JUMP;
	return targets;
}

/* The first target of a jump after the block, if it is near enough to matter, or 0. */
static uint64_t block_next_target(const struct map *map, uint32_t index, const bool *targets)
{
	const struct map_block *block = map_block(map, index);
	uint64_t end = block->address + block->size;

	while (++index < map->blocks->len && map_block(map, index)->address - end < JUMP_SIZE)
		if (targets[index])
			return map_block(map, index)->address;
	return 0;
}

static void site_move_before(struct map_site *site, uint64_t target)
{
	uint64_t room = target - site->address;

	for (uint64_t step = room - MIN(room, JUMP_SIZE); step && step < MIN(room, MAX_MOVE); step++)
		if (site->moves >> step & 1) {
			site->address += step;
			site->offset += step;
			site->moves >>= step;
			return;
		}
}

void cost_place_sites(struct map *map, const bool *chosen)
{
	g_autofree bool *targets = blocks_find_jumped_to(map);

	map_each (site, map) {
		if (!chosen[map_site_index(map, site)] || site->kind != SITE_BLOCK ||
		    !site_is_x86_kprobe(map, site))
			continue;

		uint64_t target = block_next_target(map, site->block, targets);

		if (target)
			site_move_before(site, target);
	}
}

uint64_t cost_of_site(const struct map *map, const struct map_site *site, unsigned int present)
{
	uint64_t size = 0;

	if (site_is_x86_kprobe(map, site))
		span_each (block, map_routine(map, map_block(map, site->block)->routine)->blocks)
			size += map_block(map, block)->size;
	return SITE_OVERHEAD + size + size * present / CROWDED_TABLE;
}
