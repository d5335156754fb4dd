/*
 * The comments with which a project keeps lines out of its coverage: LCOV_EXCL_LINE, _START and
 * _STOP, the same with _BR for branches alone, and their forms with GCOVR_ and GCOV_.
 */
#pragma once

#include "lib/map/map.h"

/*
 * Appends a struct map_exclusion, with no file set, for each marked line or region of the text. A
 * region that is never closed excludes nothing, and gets a notice that names `path`.
 */
void exclusion_markers_find(const GPtrArray *lines, const char *path, GArray *exclusions);
