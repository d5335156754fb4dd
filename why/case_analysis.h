/*
 * Finds an origin without probes, by cases. Where the slice depends on a part of the path that the
 * trace does not show, it is run for each way that the code can have gone there. The ways that give
 * another result than the call had are dropped. If all that remain end at one test, it is proved.
 */
#pragma once

#include "why/backward_slice.h"

/*
 * Gives the likeliest finding, with the others as its `alternatives`. Each slice takes at least one
 * from *budget.
 */
struct finding *cases_analyse(struct call_frame *root, const struct slice_goal *goal, int *budget);
