/*
 * Works out how often each block and edge ran from what was measured. Every count is a range, so
 * that lost events, missed hits and unprobed blocks all come out as the doubt that they leave.
 */
#pragma once

#include "lib/map.h"

#define COUNT_UNBOUNDED UINT64_MAX

/* It ran at least `low` and at most `high` times: hit if low > 0, missed if high == 0. */
struct count {
	uint64_t low, high;
};

/* Each array has an element for each row of the map's table. */
struct flow {
	struct count *blocks, *edges;
	struct count *sites; /* read for points and returns only */
};

/* Every count starts as unknown: 0 to COUNT_UNBOUNDED. */
struct flow *flow_new(const struct map *map);
void flow_free(struct flow *flow);

typedef struct flow Flow;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

/* Narrows the counts by conservation of flow. A call is not trusted to return. */
void flow_solve(struct flow *flow, const struct map *map);
