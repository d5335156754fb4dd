/*
 * Chooses the fewest sites that determine the counts which a report reads
 * (lib/flow/needed_counts.h). It leaves out a site only inside a closed region
 * (lib/flow/regions.h), where a task that stops or starts midway shows in the counts.
 */
#pragma once

#include "lib/map/map.h"

struct counter_options {
	bool every_block;	 /* leave nothing out */
	bool every_user_block;	 /* the program runs already, and may be paused anywhere */
	bool once;		 /* the counts will say only whether a site fired */
	bool trust_kernel_calls; /* as for regions_new() */
};

/* Whether the map has so many kernel sites that the time to set them outweighs sharper results. */
bool counters_are_costly(const struct map *map);

/*
 * Sets `needed`, which has an element for each site, for those that are needed besides the
 * `installed` ones, and gives their number. Call it again after installing them, until it gives 0:
 * a site that the kernel refused brings back others.
 */
unsigned int counters_choose(const struct map *map, const struct counter_options *options,
			     const bool *installed, bool *needed);
