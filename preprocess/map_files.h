/* What the map says of its source files beyond their text: paths, digests and exclusions. */
#pragma once

#include "lib/map/map.h"
#include "source/source.h"
#include "source/source_filter.h"

/* Fills in the location and digest of the map's file `index`, and adds its exclusions. */
void map_file_describe(struct map *map, uint32_t index, const struct source_file *source);

/*
 * Names the files that are under the filter's root from there. Where two programs have different
 * files of one path, as under recursive make, their files are named from the directory that holds
 * both.
 */
void map_files_name(struct map *map, const struct source_filter *filter);
