/* The rows that the tree shows for one call, and the loops among them. */
#pragma once

#include "annotate/input/input.h"
#include "lib/trace/call.h"

struct tree_row {
	const struct call_item *item;
	GArray *inner;	      /* the rows of a callee, or NULL */
	uint64_t repeats;     /* how many times in a row the line ran */
	uint32_t last_column; /* of the statements on it */
	uint64_t shape; /* equal for equal lines, and for calls with the same lines and outcome */
	guint same_before; /* the latest earlier row of this shape, or G_MAXUINT */
	guint same_after;  /* the next, or G_MAXUINT */
};

/* An array of struct tree_row. The call must outlive it. */
GArray *tree_rows_new(const struct call *call, const struct view_options *view);

/* The iterations of a loop that ran the same set of lines and calls. */
struct iteration_group {
	guint first_row, end_row; /* of the first of them */
	guint number;		  /* of that one, from 1 */
	guint count;
};

struct tree_loop {
	GArray *groups; /* struct iteration_group, by their first iterations */
	guint iterations;
	guint end_row; /* the iteration that leaves the loop starts here, and is in no group */
};

/* Whether a loop that is worth folding starts at row `first` and repeats before row `end`. */
bool tree_loop_find(const GArray *rows, guint first, guint end, struct tree_loop *loop);
