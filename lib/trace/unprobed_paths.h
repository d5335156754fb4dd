/*
 * The ways between probed blocks, for path_tracker.c. A way may lead through blocks that have no
 * site; what all ways have in common did run, and the rest is remembered as doubt.
 */
#pragma once

#include "lib/trace/path_tracker.h"

/* What can happen after a block without another hit, and how it can be reached without one. */
enum trait {
	TRAIT_PROBED = 1 << 0,
	TRAIT_LEAVES = 1 << 1,	  /* the machine function can be left */
	TRAIT_CALLS = 1 << 2,	  /* a call or a trap can happen, from which nothing need return */
	TRAIT_HEARD = 1 << 3,	  /* a hit can follow in the same frame */
	TRAIT_ENTERABLE = 1 << 4, /* it can be the first hit of a frame */
	TRAIT_RESUMES = 1 << 5,	  /* it can be the first hit after a call */
};

struct unprobed_path {
	uint32_t from, to;
	uint32_t last;	/* where the frame is afterwards: `to`, or a block that must follow it */
	uint32_t count; /* of steps; 0 if there is no way */
	bool calls;	/* there is a call on some way */
	bool possible;	/* the caller sets it if the route may have been used more than `uses` */
	uint64_t uses;	/* the caller counts these */
	struct step steps[];
};

#define RECENT_PATHS 4096

struct unprobed_paths {
	const struct map *map;
	uint8_t *traits; /* of each block */
	struct unprobed_path *recent[RECENT_PATHS];
	struct unprobed_paths_private *private;
};

struct unprobed_paths *unprobed_paths_new(const struct map *map);
void unprobed_paths_free(struct unprobed_paths *paths);

struct unprobed_path *unprobed_paths_search(struct unprobed_paths *paths, uint32_t from,
					    uint32_t to);

/* From where a frame is, or from MAP_NONE for a frame that is not known, to a probed block. */
static inline struct unprobed_path *unprobed_paths_find(struct unprobed_paths *paths, uint32_t from,
							uint32_t to)
{
	struct unprobed_path **slot = &paths->recent[(from * 67 + to) % RECENT_PATHS];

	if (!*slot || (*slot)->from != from || (*slot)->to != to)
		*slot = unprobed_paths_search(paths, from, to);
	return *slot;
}

/* What the path tracker knows to be open about a block, beyond the routes that it used. */
enum doubt {
	DOUBT_LEFT = 1 << 0,   /* a frame was last heard of here, and is gone */
	DOUBT_BEFORE = 1 << 1, /* a frame was first heard of here */
	DOUBT_AFTER = 1 << 2,  /* a frame was here when the trace ended */
	DOUBT_ITSELF = 1 << 3, /* its silence proves nothing */
};

/* Fills in the blocks and edges of `flow` from the uses of routes and the doubts of each block. */
void unprobed_paths_count(struct unprobed_paths *paths, const uint8_t *doubts, struct flow *flow);
