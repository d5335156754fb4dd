/*
 * Turns what the counters showed into the counts of every block and edge, allowing for tasks that
 * were in mid-function when counting started or stopped, and for calls that never returned.
 */
#pragma once

#include "lib/flow/solver.h"

/* What was going on at the instant when counting started or stopped. */
struct moment {
	/* Bounds on the count of each site at that instant. */
	struct count *sites;
	/* For each site, the hits that the kernel had skipped by then. */
	uint64_t *missed;
	/* For each site, the hits while the rest was being found out. */
	uint64_t *stirred;
	/* For each block, the kernel stacks that were in its call. */
	uint32_t *sleepers;
	/* For each routine, the kernel stacks that were elsewhere in it. */
	uint32_t *strays;
	/* For each site, the threads whose latest hit it was, where that is known. */
	uint32_t *last_hits;
	/* The tasks in scope that may have been paused anywhere in user code. */
	uint32_t awake;
};

struct moment *moment_new(const struct map *map);
void moment_free(struct moment *moment);

typedef struct moment Moment;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Moment, moment_free)

struct evidence {
	const bool *counted;	   /* for each site, whether it had a counter */
	const struct count *sites; /* its hits from start to stop */
	const struct moment *start, *stop;
	bool trust_kernel_calls; /* as for regions_new() */
	bool once;		 /* the counts say only whether a site fired */
};

struct inference {
	struct flow *flow;
	unsigned int disturbed; /* routines in which some flow was not accounted for */
};

struct inference count_infer(const struct map *map, const struct evidence *evidence);
