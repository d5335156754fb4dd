/*
 * Finds the instructions at which a function of a program can be seen to return.
 *
 * The kernel's return probe swaps the return address for a trampoline, which breaks fibers,
 * exceptions, setjmp and Go. So the return instructions are probed instead. A tail call is followed
 * to the callee's return instructions or, where the callee is not known, to the instruction after
 * each direct call of the function. lib/trace/tail_calls.h pairs those hits with the tail call.
 */
#pragma once

#include "debuginfo/cfi.h"
#include "preprocess/code/flowgraph.h"

struct return_point {
	uint64_t address;      /* of an instruction without a hazard */
	uint32_t flags;	       /* enum site_flag */
	struct cfi_rule frame; /* where the call's frame is. Under SITE_AFTER_CALL it is gone */
};

struct return_points {
	GArray *points;
	bool paired;	      /* some are paired by their frame, so all must fetch it */
	GPtrArray *obstacles; /* for each way out that may go unseen, a static string with why */
};

/* Whether it is left only by return instructions that can be probed, and by no tail call. */
bool graph_returns_plainly(const struct flowgraph *graph);

/* Whether each block that returns has a site, which then shows when the call ends. */
bool graph_probes_returns(const struct flowgraph *graph);

struct return_points return_points_find(const struct flowgraph *graph, struct cfi *cfi);
void return_points_clear(struct return_points *found);

typedef struct return_points ReturnPoints;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ReturnPoints, return_points_clear)
