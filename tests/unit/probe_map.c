#include "tests/unit/probe_map.h"

#include <elf.h>

#define BLOCK_SIZE 16

struct map *probe_map_new(enum object_kind kind, uint32_t blocks)
{
	struct map *map = map_new();
	const struct map_place nowhere = { .file = MAP_NONE };

	(void)map_add(object, map, kind, EM_X86_64, "demo", "/bin/demo", "0123abcd");
	(void)map_add(function, map, .name = "f", .file = MAP_NONE);
	(void)map_add(scope, map, .call = { .file = MAP_NONE, .scope = MAP_NONE });
	(void)map_add(machine_function, map, .symbol = "f", .blocks = { 0, blocks });
	for (uint32_t i = 0; i < blocks; i++) {
		uint64_t offset = (uint64_t)i * BLOCK_SIZE;

		(void)map_add(block, map, .address = 0x1000 + offset, .size = BLOCK_SIZE,
			      .exit = nowhere, .site = i, .callee = "", .unprobeable = "");
		(void)map_add(site, map, .block = i, .request = MAP_NONE,
			      .address = 0x1000 + offset,
			      .anchor = kind == OBJECT_USER ? "" : "_text", .offset = offset,
			      .filter = "", .refusal = "");
	}
	return map;
}

void probe_map_add_field(struct map *map, uint32_t site, const char *name, const char *fetch,
			 const char *type)
{
	struct map_span *fields = &map_site(map, site)->fields;
	uint32_t index = map_add(field, map, map_intern(map, name), map_intern(map, fetch),
				 map_intern(map, type), MAP_NONE, MAP_NONE);

	if (!fields->count++)
		fields->first = index;
}
