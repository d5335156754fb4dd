#include "record/install_cost.h"

#include <elf.h>
#include <string.h>

/* Fitted to a profile. The rest of a site's work takes as long as decoding this many bytes. */
#define SITE_OVERHEAD 4000
/* With this many kprobes, searching the table takes as long as decoding. */
#define CROWDED_TABLE 1200
/* With this many uprobes, comparing a new one with each takes as long as the rest of its work. */
#define CROWDED_LIST 1000

static bool site_is_x86_kprobe(const struct map *map, const struct map_site *site)
{
	const struct map_object *object = map_site_object(map, site);

	return object->kind != OBJECT_USER && object->machine == EM_X86_64;
}

/* Kernels have had faults in emulating indirect calls and, before 6.0, some conditions. */
static bool block_ends_plainly(const struct map_block *block)
{
	return block->end == END_FALLS || block->end == END_JUMPS || block->end == END_BRANCHES ||
	       block->end == END_RETURNS || block->callee_address;
}

void cost_place_sites(struct map *map, const bool *chosen, const char *release)
{
	if (strverscmp(release, "6.0") < 0)
		return;
	map_each (site, map) {
		if (!chosen[map_site_index(map, site)] || site->kind != SITE_BLOCK ||
		    !site->moves || !site_is_x86_kprobe(map, site) ||
		    !block_ends_plainly(map_block(map, site->block)))
			continue;

		int step = 63 - __builtin_clzll(site->moves);

		site->address += step;
		site->offset += step;
		site->moves = 0;
	}
}

uint64_t cost_of_site(const struct map *map, const struct map_site *site, unsigned int present)
{
	uint64_t size = 0;

	if (map_site_object(map, site)->kind == OBJECT_USER)
		return SITE_OVERHEAD + (uint64_t)SITE_OVERHEAD * present / CROWDED_LIST;
	if (site_is_x86_kprobe(map, site))
		span_each (block,
			   map_machine_function(map, map_block(map, site->block)->machine_function)
				   ->blocks)
			size += map_block(map, block)->size;
	return SITE_OVERHEAD + size + size * present / CROWDED_TABLE;
}
