/* Indices into flat tables, as the map and the graphs use them. */
#pragma once

#include <stdint.h>

/* The index that refers to no row. */
#define MAP_NONE UINT32_MAX

/* A run of rows in another table. */
struct map_span {
	uint32_t first, count;
};

/* Counts `index` through a span. */
#define span_each(index, span) \
	for (uint32_t index = (span).first; (index) < (span).first + (span).count; (index)++)
