/*
 * Turns the counts of the probed sites into the counts of every block and edge, allowing for tasks
 * that were in mid-function when counting started or stopped, and for calls that never returned.
 */
#pragma once

#include "lib/flow/solver.h"

/* The state of the counters and the tasks at the instant when counting started or stopped. */
struct count_snapshot {
	/* For each site, bounds on its count at that instant. */
	struct count *sites;
	/* For each site, the hits that the kernel had skipped by then. */
	uint64_t *missed;
	/* For each site, the hits that came while the snapshot was being taken. */
	uint64_t *concurrent_hits;
	/* For each block, the kernel stacks that were in the call at its end. */
	uint32_t *sleepers;
	/* For each machine function, the frames of kernel stacks that were in it, but at no known
	 * call. */
	uint32_t *other_frames;
	/* For each site, the threads whose latest hit was there, where that is known. */
	uint32_t *last_hits;
	/* The tasks in scope that may have been preempted or stopped anywhere in user code. */
	uint32_t runnable;
};

struct count_snapshot *count_snapshot_new(const struct map *map);
void count_snapshot_free(struct count_snapshot *snapshot);

typedef struct count_snapshot CountSnapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CountSnapshot, count_snapshot_free)

struct count_evidence {
	const bool *counted;	   /* for each site, whether it had a counter */
	const struct count *sites; /* its hits from start to stop */
	const struct count_snapshot *start, *stop;
	bool trust_kernel_calls; /* as for regions_new() */
	bool once;		 /* the counts say only whether a site fired */
};

struct count_inference {
	struct flow *flow;
	unsigned int unbalanced; /* machine functions with a region whose entries and exits do not
				    match */
};

/* The caller frees the flow. */
struct count_inference count_infer(const struct map *map, const struct count_evidence *evidence);
