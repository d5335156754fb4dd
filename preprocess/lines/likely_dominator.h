/*
 * Finds how far the source must have got on a path, before any code shows it. The look-ahead rules
 * out most ways on, and the rest often meet again, as those through `a || b` do in its arm.
 */
#pragma once

#include "preprocess/lines/match_cost.h"

/*
 * The last statement that is begun on every way from `state` that costs at most `margin` more than
 * the cheapest, before any of them can account for the code ahead. MAP_NONE if there is none.
 */
uint32_t likely_dominator_find(const struct automaton *automaton, const struct cost_to_go *ahead,
			       uint32_t state, uint32_t margin);
