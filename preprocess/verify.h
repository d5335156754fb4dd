/*
 * Checks a map that came from a file against the code, before its sites go to the kernel. It
 * vouches that they do no harm, not that the map's lines are true.
 */
#pragma once

#include "debuginfo/finder.h"

/*
 * Each object must be the build that the map names. Each site, and each place that it may move to,
 * must be the start of an instruction without a hazard, at the stated anchor and offset; a return
 * probe must be a function's entry. Kernel code that no file holds is read from /proc/kcore, and a
 * notice says so if it cannot be read at all.
 *
 * Sites that an earlier release planned, and that are now known to do harm, get a refusal and a
 * notice instead of failing the whole map.
 */
bool verify_map(struct map *map, const struct finder_options *options, GError **error);
