/*
 * Works out how often each block and edge ran from what was measured. Every count is a range, so
 * that lost events, missed hits and unprobed blocks all come out as the doubt that they leave.
 */
#pragma once

#include "lib/map/map.h"

#define COUNT_UNBOUNDED UINT64_MAX

/* It ran at least `low` and at most `high` times: hit if low > 0, missed if high == 0. */
struct count {
	uint64_t low, high;
};

/* How often, at most, a block's count and that of the edges which leave it can disagree. */
struct leak {
	uint64_t lost;	 /* the block ran and no edge followed: a return, a call to exit() */
	uint64_t gained; /* an edge was taken without the block: fork(), a sleeper that wakes */
};

/* Each array has an element for each row of the map's table. */
struct flow {
	struct count *blocks, *edges;
	struct count *sites;	    /* read for points and returns only */
	struct count (*selects)[2]; /* by block: how often its SITE_SELECT was false, and true */
	struct leak *leaks;	    /* of blocks */
	GHashTable *seen_vias;	    /* private: see flow_note_via() */
};

/*
 * Every count starts as unknown: 0 to COUNT_UNBOUNDED. The leaks start as the map has them, with no
 * trust in calls: one may never return, or return without having been seen to start.
 */
struct flow *flow_new(const struct map *map);
void flow_free(struct flow *flow);

typedef struct flow Flow;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

/*
 * Narrows the counts by conservation of flow, in time about linear in the size of the map. Where a
 * machine function's counts contradict its leaks, any of its blocks is taken to leak. Gives the
 * number of such machine functions.
 */
unsigned int flow_solve(struct flow *flow, const struct map *map);

static inline bool count_is_exact(struct count count)
{
	return count.low == count.high;
}

/* A sum that stops at COUNT_UNBOUNDED. */
static inline uint64_t count_sum(uint64_t a, uint64_t b)
{
	return a > COUNT_UNBOUNDED - b ? COUNT_UNBOUNDED : a + b;
}

/* A difference that stops at 0. */
static inline uint64_t count_excess(uint64_t a, uint64_t b)
{
	return a > b ? a - b : 0;
}
