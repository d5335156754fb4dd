/* A breakpoint plan in the making, for breakpoint_plan.c and edge_breakpoints.c. */
#pragma once

#include "record/count/ptrace/breakpoint_plan.h"

enum observed_kind {
	OBSERVED_BLOCK,
	OBSERVED_EDGE, /* by its trap target */
	OBSERVED_SITE,
	OBSERVED_BY_ELIMINATION, /* an edge */
	OBSERVED_SELECT,	 /* of a block */
};

/* What tells whether one row of the map ran. */
struct observed_row {
	uint64_t address; /* of its breakpoint */
	uint32_t kind, row;
	uint32_t detail; /* its row of `edges` or `selects` in the table */
	bool may_be_unseen;
};

/* A way through a shared tail, and the row of the table's `edges` that tells if it was seen. */
struct observed_via {
	struct flow_point point;
	uint32_t join_edge;
};

struct breakpoint_plan {
	GArray *breakpoints, *joins, *edges, *guards, *selects; /* as in the table */
	GArray *select_ranges; /* the instruction of each of `selects` */
	GArray *observed;      /* of struct observed_row */
	GArray *vias;	       /* of struct observed_via */
};

struct plan_builder {
	struct breakpoint_plan *plan;
	const struct map *map;
	uint32_t object;
	const struct demand *demand;
	struct program_text *text;
	uint32_t *ways_in; /* for each block */
	bool *runs_early; /* for each machine function: it may run before its breakpoints are set */

	/* The rest is set only within edge_breakpoints_add(). */
	GArray *incoming; /* of struct incoming_edge, by join */
	GArray *tails;	  /* of struct shared_tail */
};

bool block_is_ours(const struct plan_builder *builder, const struct map_block *block);

/*
 * A breakpoint has none of a uprobe's hazards, as the instruction runs in place once it has been
 * removed. But it must be on an instruction that every way into the block runs from its start.
 * Gives 0 if there is none.
 */
uint64_t block_trap_address(const struct plan_builder *builder, const struct map_block *block);

void trap_add(const struct plan_builder *builder, uint64_t address, uint8_t flags);
void observed_add(const struct plan_builder *builder, struct observed_row row, uint32_t block);

/* Sorts the breakpoints, and makes one of those that share an address. */
void breakpoints_settle(GArray *breakpoints);
