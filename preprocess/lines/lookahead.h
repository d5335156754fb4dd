/*
 * Works backward through the machine code, and finds for each point and each state of the automaton
 * the least cost of accounting for the code that follows. At a branch both ways must be accounted
 * for. Costs are relative to the best state at that point, and most states are not listed.
 */
#pragma once

#include "preprocess/lines/match_cost.h"

struct lookahead *lookahead_new(const struct events *events);
void lookahead_free(struct lookahead *lookahead);

typedef struct lookahead Lookahead;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lookahead, lookahead_free)

/* Of what follows an event that is no branch. `jumped` is as edge_may_skip_markers() says. */
struct cost_to_go lookahead_after(const struct lookahead *lookahead, uint32_t event, bool jumped);

/* Of what follows one of the map's edges. */
struct cost_to_go lookahead_on_edge(const struct lookahead *lookahead, uint32_t edge);

static inline uint32_t event_ignore_cost(const struct event *event, bool jumped)
{
	return jumped && event->at_label && !event->leads_code ? 0 : event->ignore_cost;
}
