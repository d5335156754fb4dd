/*
 * Cuts the flow graphs at the blocks that are measured. What is left are regions, whose inner
 * counts follow from those at their borders.
 *
 * A region that control can enter or leave unmeasured is part of REGION_OUTSIDE. Every other one is
 * closed: what entered it must have left it, and if the counts say otherwise then a task stopped or
 * started inside. So inference within a closed region carries its own check.
 */
#pragma once

#include "lib/map/map.h"

#define REGION_OUTSIDE 0

/*
 * `measured` has an element for each block. With `trust_kernel_calls`, a call in kernel code is
 * taken to return, and BUG() not to happen, which makes regions as large as machine functions.
 */
struct regions *regions_new(const struct map *map, const bool *measured, bool trust_kernel_calls);
void regions_free(struct regions *regions);

typedef struct regions Regions;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Regions, regions_free)

/* Regions have numbers below this. */
uint32_t regions_limit(const struct regions *regions);

/* The regions of the edges into a block and out of it. They differ only if it is measured. */
uint32_t region_above(struct regions *regions, uint32_t block);
uint32_t region_below(struct regions *regions, uint32_t block);

/* The block is no longer measured. */
void regions_join_at(struct regions *regions, uint32_t block);
