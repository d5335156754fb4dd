/* The state of one alignment, which alignment.c, block_step.c and event_step.c share. */
#pragma once

#include "preprocess/lines/hypotheses.h"
#include "preprocess/lines/lookahead.h"
#include "preprocess/lines/transitions.h"

/*
 * The budget for each event. Ordinary code needs under a tenth of it, but in an interpreter's loop
 * every arm is near every other, so that a search may visit them all.
 */
#define MAX_EXPANSIONS_PER_EVENT 4000
#define EXPANSIONS_PER_STATE 8
#define MAX_VISITS_PER_EVENT 4000
#define MIN_EVENTS_BUDGETED 1000

/* What was found for one event. It serves in every sweep, until the costs change. */
struct known_moves {
	uint32_t next; /* 1 + the index of another of that event, or 0 */
	uint32_t state;
	bool jumped, picks;
	struct moves found;
};

struct aligner {
	struct events *events;
	struct automaton *automaton;
	const struct observed_code *code;
	struct lookahead *lookahead;
	struct move_finder finder;
	struct visit_writer writer;
	GArray *now, *next; /* struct hypothesis, with each group together */
	GArray *known;
	uint32_t *latest_known;	  /* by event: as `next` */
	GArray *saved;		  /* struct hypothesis */
	struct map_span *on_edge; /* in `saved`, from the machine function's first edge */
	GHashTable *looping;	  /* from an edge that closes a loop to its hypotheses so far */
	bool is_settled;	  /* no loop has gained a state in this sweep */
};

/* Whether the search has taken more time or memory than ordinary code of this size could. */
static inline bool aligner_is_exhausted(const struct aligner *aligner)
{
	uint64_t events = MAX(aligner->events->list->len, MIN_EVENTS_BUDGETED);

	return aligner->finder.search.expansions >
		       events * MAX(MAX_EXPANSIONS_PER_EVENT,
				    EXPANSIONS_PER_STATE * aligner->automaton->states->len) ||
	       aligner->writer.visits->len +
			       (aligner->writer.pending->len + aligner->finder.states->len) / 4 >
		       events * MAX_VISITS_PER_EVENT;
}

/* Makes `next` the present set, and empties the other. */
static inline void sets_swap(struct aligner *aligner)
{
	GArray *old = aligner->now;

	aligner->now = aligner->next;
	aligner->next = old;
	old->len = 0;
}
