/*
 * Placements for a function whose statement graph is not known. Nothing is inferred: a line is
 * where the line table puts it, and a line with no row is left out.
 */
#pragma once

#include "preprocess/lines/attribution.h"
#include "preprocess/lines/observations.h"

/*
 * Appends struct placement for each scope that is used and not `aligned`. For one that is, it adds
 * the lines that come from another file, as those of a grammar do.
 */
void unparsed_place(GArray *placements, const struct observed_code *code,
		    const enum scope_use *uses, const bool *aligned);
