/*
 * A machine function's observations in the terms of one automaton. An event names the nodes that
 * the line table gives it to, and a path through the automaton either accounts for it or pays to
 * ignore it.
 */
#pragma once

#include "preprocess/lines/automaton.h"

enum event_kind {
	EVENT_MARKER,
	EVENT_CODE,
	EVENT_RESULT, /* a constant is ready to be returned: see return_values.h */
	EVENT_CALL,
	EVENT_BRANCH,	/* the last of a block with several ways out */
	EVENT_HANDOVER, /* a call of the function's own split-off tail */
};

enum case_use {
	CASE_AVOIDS,
	CASE_MAY_TAKE,
	CASE_TAKES, /* the value of its label does */
};

/* Which outcomes of a switch take each edge of a branch: see switch_cases.h. */
struct case_edges {
	uint32_t node;
	/* For each edge, an enum case_use for each outcome, and one for the choice to be still
	 * open. */
	uint8_t uses[];
};

/* A state that one way out of a branch can lead to. */
struct way {
	uint32_t edge; /* its position among those of the block */
	uint32_t state;
	const uint32_t *before; /* the states that it passes first */
	uint32_t before_count;
};

/* See branch_polarity.h. */
struct polarity {
	uint32_t node;	    /* the condition; or 0, which is never one */
	uint32_t true_edge; /* its position among those of the block */
	bool tests_result;  /* of the condition's call */
	/* With no place, it may yet be known to test for zero. `true_edge` is then the other way.
	 */
	enum zero_test tests;
	const char *callee; /* of ZERO_TEST_OF_RESULT; NULL if the call is indirect */
};

struct event {
	uint8_t kind;
	uint8_t ignore_cost;
	uint8_t stray_cost; /* of a branch: to take it for that of any decision */
	bool is_idle;	    /* it is no evidence, and only tells where a node's code is */
	bool is_outside;    /* it is the code of a caller, or the machine function's return */
	bool in_helper;	    /* it is from an inlined function that is not in the automaton */
	bool at_label;	    /* a marker at the address of its block */
	bool leads_code; /* and the instruction there is its own, so it is not left over from before
			  */
	bool is_select;
	bool stores; /* it writes memory off the stack */
	/* It does, or a later instruction of its line in the block; or it is a loop's vector code.
	 */
	bool has_store;
	bool picks;	 /* a select, or the code of a test that does not go on to branch */
	bool is_check;	 /* a branch that the compiler added to a statement, as for an index out of
			    range */
	bool is_chained; /* one of several in a row with the same place */
	bool has_dead_end; /* of a branch: nothing follows one of its ways */
	struct node_range nodes;
	struct node_range compared; /* of a branch: other decisions that it may well be */
	uint32_t observation, scope, block;
	const char *callee;
	int32_t result;
	bool is_error_code; /* `result` is one that a block loads: see error_codes.h */
	struct polarity polarity;
	struct case_edges *cases; /* of a branch; may be NULL */
	GArray *chain; /* likewise: struct way, for a branch of chain_branches.h. It owns it */
};

/* A conditional select whose flags decide a condition: see conditional_selects.h. */
struct select {
	uint32_t node;	   /* the condition; or 0, which is never one */
	uint32_t position; /* the event that it comes before: all that leads to its test is earlier
			    */
	uint64_t address;
	struct flags_test test;
	struct select *next; /* a later one in its block, of a later condition; or NULL */
};

struct events {
	struct automaton *automaton;
	GArray *list;		   /* struct event */
	GArray *blocks;		   /* in reverse postorder: those where the root can be running */
	struct map_span *of_block; /* in `list` */
	GPtrArray *owned;	   /* blocks of memory that the events point to */
	struct select **selects;   /* by block: the first, or NULL */
	bool *covers;		   /* by block: it is one of `blocks` */
};

/* `seeds` are the blocks that have code of an inlined root. */
void events_init(struct events *events, struct automaton *automaton, const GArray *seeds);
void events_clear(struct events *events);

static inline struct event *event_at(const struct events *events, uint32_t index)
{
	return &g_array_index(events->list, struct event, index);
}

/* The nodes of an instance that code with this position can belong to. */
struct node_range instance_find(const struct automaton *automaton, uint32_t index,
				const struct place *place);

/* The nodes that an instruction with this place is the own code of. */
struct node_range automaton_find_code(const struct automaton *automaton, const struct place *place);

static inline bool node_range_holds(struct node_range range, uint32_t node)
{
	return range.first != MAP_NONE && node >= range.first && node <= range.last;
}

static inline uint8_t node_kind(const struct automaton *automaton, uint32_t node)
{
	return node_at(automaton, node)->syntax->kind;
}

static inline bool range_has_decision(const struct automaton *automaton, struct node_range range)
{
	for (uint32_t i = range.first; i != MAP_NONE && i <= range.last; i++)
		if (node_is_decision(node_at(automaton, i)))
			return true;
	return false;
}

static inline bool range_has_branch(const struct automaton *automaton, struct node_range range)
{
	for (uint32_t i = range.first; i <= range.last; i++)
		if (node_at(automaton, i)->evidence & HAS_BRANCH)
			return true;
	return false;
}

/* The position in reverse postorder of the first node that the event names. */
static inline uint32_t event_order(const struct automaton *automaton, const struct event *event)
{
	return automaton->flow.order[node_at(automaton, event->nodes.first)->before];
}

/* Whether the event is code of the node, or for a heading, any code of its function. */
bool event_is_of(const struct automaton *automaton, const struct event *event, uint32_t index);

/* Of an event that is `in_helper`: the outermost of the inlined functions around it. */
struct scope *event_helper(const struct automaton *automaton, const struct event *event);

/* The call that has just returned to the block, if that is the only way in; or NULL. */
const struct event *block_call_before(const struct events *events, uint32_t block);

/* The branch that ends the block, if it can be one of the source's; or NULL. */
static inline const struct event *block_branch(const struct events *events, uint32_t block)
{
	struct map_span span = events->of_block[block];
	const struct event *last =
		span.count ? event_at(events, span.first + span.count - 1) : NULL;

	return last && last->kind == EVENT_BRANCH && !last->is_check ? last : NULL;
}
