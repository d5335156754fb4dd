/* How often a statement or a condition's outcome happened, from the counts of blocks and edges. */
#pragma once

#include "lib/flow/solver.h"

/* What a row of `statements` or `conditions` is tied to. */
struct occasion {
	uint32_t block, edge, via, flags;
};

#define OCCASION_OF(row) ((struct occasion){ (row)->block, (row)->edge, (row)->via, (row)->flags })

/* The edges into each block of a map. */
struct arrivals {
	const struct map *map;
	uint32_t *first; /* by block, with one more for the end */
	uint32_t *edges;
};

void arrivals_init(struct arrivals *arrivals, const struct map *map);
void arrivals_clear(struct arrivals *arrivals);

typedef struct arrivals Arrivals;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Arrivals, arrivals_clear)

static inline struct map_span arrivals_of(const struct arrivals *arrivals, uint32_t block)
{
	return (struct map_span){ arrivals->first[block],
				  arrivals->first[block + 1] - arrivals->first[block] };
}

/* The edge by which control must go on after `edge`, with no call or branch between; or MAP_NONE.
 */
uint32_t edge_straight_on(const struct map *map, uint32_t edge);

/* No run of such edges is followed further. Only an endless loop has a longer one. */
#define MAX_STRAIGHT_EDGES 256

struct count occasion_count(const struct arrivals *arrivals, const struct flow *flow,
			    struct occasion occasion);

/* Marks the blocks and edges whose counts occasion_count() reads. */
void occasion_mark(const struct arrivals *arrivals, struct occasion occasion, bool *blocks,
		   bool *edges);
