/* How often a statement or a condition's outcome happened, from the counts of blocks and edges. */
#pragma once

#include "lib/flow/solver.h"

/* What a row of `statements` or `conditions` is tied to. */
struct flow_point {
	uint32_t block, edge, via, flags;
};

#define FLOW_POINT_OF(row) \
	((struct flow_point){ (row)->block, (row)->edge, (row)->via, (row)->flags })

/* The edges into each block of a map. */
struct in_edges {
	const struct map *map;
	uint32_t *first; /* by block, with one more for the end */
	uint32_t *edges;
};

void in_edges_init(struct in_edges *in_edges, const struct map *map);
void in_edges_clear(struct in_edges *in_edges);

typedef struct in_edges InEdges;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(InEdges, in_edges_clear)

static inline struct map_span in_edges_of(const struct in_edges *in_edges, uint32_t block)
{
	return (struct map_span){ in_edges->first[block],
				  in_edges->first[block + 1] - in_edges->first[block] };
}

/* The edge by which control must go on after `edge`, with no call or branch between; or MAP_NONE.
 */
uint32_t edge_straight_on(const struct map *map, uint32_t edge);

/* No run of such edges is followed further. Only an endless loop has a longer one. */
#define MAX_STRAIGHT_EDGES 256

/* Notes that one path was seen to take the point's `via`, and then to reach the point. */
void flow_note_via(struct flow *flow, struct flow_point flow_point);

struct count flow_point_count(const struct in_edges *in_edges, const struct flow *flow,
			      struct flow_point flow_point);

/* Marks the blocks and edges whose counts flow_point_count() reads. */
void flow_point_mark(const struct in_edges *in_edges, struct flow_point flow_point, bool *blocks,
		     bool *edges);
