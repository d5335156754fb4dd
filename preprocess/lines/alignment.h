/*
 * Works forward through the machine code with the set of states that the source can be in. What
 * every likely move passes has run; what only some pass may have run. Where paths that are at
 * different statements join, as in a tail that the compiler shared, they are kept apart by the edge
 * that each came by.
 */
#pragma once

#include "preprocess/lines/automaton_input.h"

enum certainty {
	VISIT_SURE,
	VISIT_POSSIBLE,
	VISIT_EARLY,	 /* it may have run by now. If it has, a later visit counts it */
	VISIT_DISAGREES, /* it may have run: the code does not follow the text here */
};

/* The source enters a state each time that some of the machine code runs. */
struct state_visit {
	uint32_t state;
	uint32_t event; /* that it was on the way to */
	uint32_t block;
	uint32_t edge;	   /* into the block, or MAP_NONE for any */
	uint32_t via;	   /* see struct map_statement */
	bool from_outside; /* only when the block is entered by no edge */
	uint8_t certainty;
	const struct select *select; /* unless it is NULL, only if this comes out as `value` */
	bool value;
};

/* Gives struct state_visit, for states that are reported. Those of one block are in order. NULL if
 * the graphs disagree so widely that the search would take too long. */
GArray *alignment_run(struct events *events);

/* Whether reports show it: a statement that begins, or a condition's outcome. */
bool state_is_reported(const struct automaton *automaton, uint32_t state);
