/*
 * Counts the true outcomes of conditional selects. A counter does not see the flags, so each select
 * gets a second site, whose filter tests them.
 */
#pragma once

#include "lib/flow/solver.h"

/* Appends such sites to the map, for the selects in the kernel and, if `in_programs`, in those. */
void select_counters_add(struct map *map, bool in_programs);

/* Copies the counts of those sites to `selects`. */
void select_counters_read(const struct map *map, struct flow *flow);
