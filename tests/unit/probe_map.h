/* Small maps for the tests of definitions and embedded maps. */
#pragma once

#include "lib/map/map.h"

/* One machine function of `blocks` blocks of 16 bytes, each with a site. */
struct map *probe_map_new(enum object_kind kind, uint32_t blocks);

/* Gives a site one more field. A site's fields must be added one after another. */
void probe_map_add_field(struct map *map, uint32_t site, const char *name, const char *fetch,
			 const char *type);
