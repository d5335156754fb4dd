/*
 * How far apart two places are in the source: the weight of the statements that would have had to
 * run between them without leaving a marker. Of two accounts of a path, the shorter is the
 * likelier.
 */
#pragma once

#include "preprocess/lines/trail.h"

/* There is no way, or none short enough to believe. */
#define DETOUR_FAR 12

/* Called for each node between the two places; `certain` if every believable way passes it. */
typedef void detour_visitor(void *context, uint32_t scope, uint32_t node, bool certain);

/*
 * A NULL `from` is the routine's entry, and a NULL `to` its exit. Where there is no source CFG, any
 * way is taken to be direct. `visit` may be NULL.
 */
uint32_t detour_measure(const struct trail *trail, const struct place *from, const struct place *to,
			detour_visitor *visit, void *context);
