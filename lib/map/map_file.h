/* The map as bytes, for a file or a trace. docs/map-format.md describes them. */
#pragma once

#include "lib/map/map.h"

#define MAP_FORMAT_VERSION 1

/* Limits on what is loaded. All of ext4 with its source is a small part of each. */
#define MAP_MAX_STORED_BYTES (64U << 20)
#define MAP_MAX_UNPACKED_BYTES (256U << 20)
#define MAP_MAX_MEMORY_BYTES (512U << 20)

/* The same map always gives the same bytes, on any machine. */
GBytes *map_encode(const struct map *map);

/* Takes any bytes at all. A map that it returns has passed map_check(). */
struct map *map_decode(const void *data, size_t size, GError **error);

/* Refuses a map that could not be loaded again. */
bool map_save(const struct map *map, const char *path, GError **error);
struct map *map_load(const char *path, GError **error);
