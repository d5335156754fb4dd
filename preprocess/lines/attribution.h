/*
 * Gives each statement, and each outcome of a condition, to the blocks and edges whose running
 * shows that it ran. docs/truth.md explains the method.
 */
#pragma once

#include "preprocess/code/flowgraph.h"
#include "preprocess/lines/parsed_functions.h"

/* The state that the line saw is at no point of the code. */
#define NO_VIEW UINT32_MAX

enum placement_kind {
	PLACEMENT_STATEMENT,
	PLACEMENT_TRUE,
	PLACEMENT_FALSE,
};

/* A statement or a condition in the making: see struct map_statement. */
struct placement {
	struct place place;
	uint32_t last_line;
	uint32_t kind;
	uint64_t address; /* of the instruction that it comes before */
	uint32_t view;	  /* its row among those at that address, LAST_VIEW or NO_VIEW */
	uint32_t block, edge, via;
	uint32_t flags;
	const char *reason;
	/* Unless it is NULL, the statement is in this function, of which there is no copy here. */
	const struct parsed_function *callee;
	struct place call;
	uint64_t select_address; /* these two with STATEMENT_IF_FALSE or STATEMENT_IF_TRUE */
	struct flags_test test;
	uint32_t rank; /* orders those of a block */
};

static inline bool placement_is_doubtful(const struct placement *placement)
{
	return statement_flags_doubt(placement->flags);
}

static inline int placement_compare_block(const void *left, const void *right,
					  void *unused G_GNUC_UNUSED)
{
	return COMPARE(((const struct placement *)left)->block,
		       ((const struct placement *)right)->block);
}

/*
 * With `has_values` a statement stays at its own address, and no select is read. Gives
 * struct placement, block by block and in the order they run.
 */
GArray *attribution_run(const struct flowgraph *graph, struct parsed_functions *functions,
			const enum scope_use *uses, bool has_values);
