/* What the views of calls say about a place in the source, after --root and --exclude. */
#pragma once

#include "annotate/input/input.h"

/* "?" for code without lines. */
const char *place_path(const struct view_options *view, const struct map *map, uint32_t file);

/* The line without its indentation, or "" if there is none or --no-source hides it. */
const char *place_source(const struct view_options *view, const struct map *map,
			 const struct map_place *place);

bool place_is_excluded(const struct view_options *view, const struct map *map,
		       const struct map_place *place);

/* Appends "PATH:LINE", safe for a terminal. */
void place_append(GString *out, const struct view_options *view, const struct map *map,
		  const struct map_place *place);

/* Appends "PATH:LINE:COLUMN: ", as compilers begin a message. */
void place_append_quickfix(GString *out, const struct view_options *view, const struct map *map,
			   const struct map_place *place);
