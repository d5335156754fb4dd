/*
 * Sets of the states that the source can be in, for alignment.c. A set is an array of struct
 * hypothesis with each group together. What a whole group has passed is written down as sure.
 */
#pragma once

#include "preprocess/lines/alignment.h"

/* With a block's number, the group of the paths that enter it by no edge. */
#define FROM_OUTSIDE (1U << 31)

/* A state that has been entered and not yet written down, since other likely moves differ. */
struct pending {
	uint32_t state, event;
};

/* One state that the source can be in, for the paths that came by one edge. */
struct hypothesis {
	uint32_t group; /* that edge, or MAP_NONE for all paths */
	uint32_t via; /* 1 + the edge of their group before that join, while `is_straight`; or 0 */
	uint32_t state;
	uint32_t passed_until; /* see hypothesis_pass_ahead(); or STATE_OUTSIDE */
	uint32_t way;	       /* after a branch, the position of the edge that it takes */
	struct map_span pending;
	bool jumped;	       /* see edge_may_skip_markers() */
	bool is_straight;      /* no call or branch lies between its edge and here */
	bool awaits_branch;    /* see MOVE_AWAITS_BRANCH */
	bool picks;	       /* see struct move_request */
	uint8_t shared_events; /* how many of another path's it has just sat out */
};

struct visit_writer {
	struct automaton *automaton;
	const struct observed_code *code;
	GArray *visits;
	GArray *pending, *sure;
	uint32_t block, edge; /* where visits are written */
	uint32_t event;	      /* the latest in that block, or MAP_NONE */
};

static inline struct hypothesis *hypothesis_at(const GArray *array, uint32_t index)
{
	return &g_array_index(array, struct hypothesis, index);
}

static inline bool hypotheses_share_group(const struct hypothesis *a, const struct hypothesis *b)
{
	return a->group == b->group && a->via == b->via;
}

/* `of` says for which paths; NULL is for all. */
void visit_add(struct visit_writer *writer, const struct hypothesis *of, struct pending what,
	       enum certainty certainty);

/* Writes down all that it has pending, as not sure. */
void pending_doubt(struct visit_writer *writer, const struct hypothesis *of,
		   enum certainty certainty);

/* Merges it with one of the last group that is alike, or else appends it. */
void hypothesis_add(struct visit_writer *writer, GArray *set, struct hypothesis added);

/* The index after the last hypothesis of the group that starts at `first`. */
uint32_t group_end(const GArray *set, uint32_t first);

/* Writes down what is sure by now, and forgets the groups if they no longer differ. */
void hypotheses_settle(struct visit_writer *writer, GArray *set);

/* Notes that it has entered a state, if reports show that one. */
void pending_add(struct visit_writer *writer, struct hypothesis *to, struct pending item);

/*
 * Passes the statements that must come next and have no code to wait for, while it is still known
 * by which edge the path came. The state stays, since they may yet account for a shared tail.
 */
void hypothesis_pass_ahead(struct visit_writer *writer, struct hypothesis *hypothesis);

/* Whether keeping the groups apart would take too long. */
bool hypotheses_are_many(const GArray *set);

/* Writes down all that must follow one outcome of a select, and gives the state of that path. */
struct hypothesis hypothesis_after_select(struct visit_writer *writer, const struct select *select,
					  uint32_t outcome);
