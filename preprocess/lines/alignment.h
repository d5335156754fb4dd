/*
 * Finds where a path takes up a run of markers. It may pass over some for three reasons: its label
 * lies among them, they drifted here from code that was removed, or it runs a next_identical of
 * their code.
 */
#pragma once

#include "preprocess/lines/context.h"

/* The rows from `first` to the end of their block. */
struct marker_run {
	const struct attribution_context *context;
	uint32_t first, end;
	uint32_t with_code; /* the first that has an instruction between it and `first`, or `end` */
	GPtrArray *onward;  /* the places that can come after `end`; NULL for the routine's exit */
};

/* How a path comes to the run. */
struct approach {
	GPtrArray *other_ways; /* the first markers after the branch that it comes by, or NULL */
	bool jumps;	       /* to a label that other paths reach too */
	bool label_may_hide;   /* some of the markers may come before that label */
	bool may_be_false; /* it is from a jump table, whose targets are overstated when in doubt */
	bool explained; /* the source has a way here for some path, so it can be held against others
			 */
};

/* The path runs the rows from `sure`, perhaps those from `maybe`, and no others. */
struct marker_alignment {
	uint32_t maybe, sure;
	bool merged; /* it may be running a statement identical to one that it passes over */
};

struct marker_run run_make(const struct attribution_context *context, uint32_t first, uint32_t end,
			   GPtrArray *onward);

/* Whether the source has a believable way from `origin` to the run's first marker. */
bool run_is_near(const struct marker_run *run, const struct place *origin);

/* If a path from `origin` can have run twins of the run's markers, gives the last of those. */
bool run_follow_twins(const struct marker_run *run, const struct place *origin, struct place *last);

/* Allows for the path having come from any of `origins`. */
struct marker_alignment run_align(const struct marker_run *run, GPtrArray *origins,
				  struct approach approach);
