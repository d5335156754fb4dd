/*
 * The likely ways for the source to get from one state to one that accounts for the next event:
 * those whose cost, with that of the code that follows, is within the margin of the least.
 */
#pragma once

#include "preprocess/lines/match_cost.h"
#include "preprocess/lines/state_search.h"

enum move_kind {
	MOVE_MATCHES,
	MOVE_IGNORES,
	MOVE_RESYNCHRONISES, /* no way fits, so it goes straight to the event's node */
	/*
	 * It takes an outcome that no branch leads to. That test may have been merged into the next
	 * branch, whose edges will show whether this move is possible.
	 */
	MOVE_AWAITS_BRANCH,
};

struct move {
	uint8_t kind;
	uint32_t edge; /* for a branch, the position of the edge that it takes; else 0 */
	uint32_t state;
	struct map_span passed; /* in `states`: those that it enters for certain, in order */
};

/* What was found for one state. */
struct moves {
	struct map_span moves;
	struct map_span possible; /* in `states`: others that it may enter */
	bool is_named;		  /* a move takes the event for what the line table says */
	bool is_lost;		  /* nothing that follows fits the state */
};

struct move_finder {
	struct automaton *automaton;
	GArray *moves, *states; /* the results, which the caller may empty */
	struct state_search search;
	GArray *candidates, *ways; /* private */
};

struct move_request {
	const struct event *event;
	uint32_t ignore_cost;
	const struct cost_to_go *ahead; /* one for each edge of a branch, else one */
	uint32_t count;
	bool picks; /* the code has just chosen between values without a branch */
};

void move_finder_init(struct move_finder *finder, struct automaton *automaton);
void move_finder_clear(struct move_finder *finder);

struct moves moves_find(struct move_finder *finder, uint32_t state,
			const struct move_request *request);

/* The move to a state that no event names. There is none if the code would have shown the way. */
struct moves moves_to(struct move_finder *finder, uint32_t state, uint32_t end, bool picks);

/* Whether a loop leads back to the state at a cost of at most `limit`. */
bool moves_can_return(struct move_finder *finder, uint32_t state, uint32_t limit);

/* The states that can follow this one before any code would show it, in `states`. */
struct map_span moves_find_unseen(struct move_finder *finder, uint32_t state);

static inline uint32_t move_finder_state(const struct move_finder *finder, uint32_t index)
{
	return g_array_index(finder->states, uint32_t, index);
}
