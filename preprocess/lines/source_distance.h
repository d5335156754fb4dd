/*
 * How far apart two places are in the source: the weight of the statements that would have had to
 * run between them without leaving a marker. Of two accounts of a path, the shorter is the
 * likelier.
 */
#pragma once

#include "preprocess/lines/context.h"

/* There is no way, or none short enough to believe. */
#define DISTANCE_FAR 12

/* Called for each node between the two places; `certain` if every believable way passes it. */
typedef void distance_visitor(void *data, uint32_t scope, uint32_t node, bool certain);

/*
 * A NULL `from` is the routine's entry, and a NULL `to` its exit. Where there is no source CFG, any
 * way is taken to be direct. `visit` may be NULL.
 */
uint32_t source_distance(const struct attribution_context *context, const struct place *from,
			 const struct place *to, distance_visitor *visit, void *data);
