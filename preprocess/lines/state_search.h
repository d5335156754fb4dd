/*
 * Finds the cheapest ways from one state of an automaton, by Dijkstra's algorithm, and which states
 * of such a way its likely rivals pass too.
 */
#pragma once

#include "preprocess/lines/automaton.h"
#include "preprocess/lines/costs.h"

#define MAX_SEARCH_COST (2 * COST_DISAGREE)

/* What a search knows of a state. */
struct search_label {
	uint32_t parent;   /* on a cheapest way from the start */
	uint32_t position; /* on the way that is being examined, from 1; or 0 */
	uint8_t cost;	   /* from the start */
	uint8_t remaining; /* to the end of that way */
	bool is_done;
	bool is_absorbed; /* an earlier state of the same statement can stand for it */
	bool is_detour;
};

struct state_search {
	struct automaton *automaton;
	struct search_label *labels; /* by state */
	GArray *possible;    /* states that may have been entered; emptied as a search begins */
	uint64_t expansions; /* of states, by all searches so far */
	uint32_t level;	     /* the cost that the search has got to. The rest is private */
	uint32_t taken;	     /* how many states of that cost are done */
	GArray *rejoins; /* for each state of `path`, the furthest position that a detour reaches */
	GArray *visited, *path, *stack;
	GArray *waiting[MAX_SEARCH_COST + 1]; /* the states that were found at each cost */
	bool bars_calls; /* no rival of the way that is being examined may skip one */
};

void state_search_init(struct state_search *search, struct automaton *automaton);
void state_search_clear(struct state_search *search);

void state_search_begin(struct state_search *search, uint32_t start);

/* Finishes the nearest state that is not done and costs at most `limit`, or gives MAP_NONE. */
uint32_t state_search_next(struct state_search *search, uint32_t limit);

/*
 * Appends to `sure` the states that every likely way to `end` enters. `slack` is how much more than
 * the cheapest a way may cost.
 */
struct map_span state_search_examine(struct state_search *search, uint32_t end, uint32_t slack,
				     bool picks, GArray *sure);

/* Adds as possible the states that a search has found within `limit` of its start. */
void state_search_add_nearby(struct state_search *search, uint32_t limit);

/* Adds as possible the states that lead to `end` with no code that would show them. */
void state_search_add_lead_in(struct state_search *search, uint32_t end);

/* Adds as possible the states that every way from `from` to `end` must pass. */
void state_search_add_dominators(struct state_search *search, uint32_t from, uint32_t end);

/* Adds as possible the states that must follow `from` before anything is decided. */
void state_search_add_successors(struct state_search *search, uint32_t from);
