/*
 * How unlikely each disagreement between the machine code and a path through the source is. Only
 * the order and the sums of these matter. Calls are nearly never dropped, invented or moved;
 * markers and branches sometimes; single instructions often.
 */
#pragma once

enum cost {
	/* Explanations that cost no more than this above the best one are all kept. */
	COST_MARGIN = 1,
	/* After a select, the arms of a test need no code, markers or branches: this many may lack.
	 */
	COST_MARGIN_OF_SELECT = 12,
	/* A label's value takes the edge, so its arm may be there though the lines differ. */
	COST_MARGIN_OF_CASE = 20,
	/* The same for a value beside a constant, which the code may never be given. */
	COST_MARGIN_OF_CHAIN = 4,
	/* To move a path on before any code shows it, its rivals must skip two things. */
	COST_MARGIN_AHEAD = 3,

	/* The source passes something that has code elsewhere, and the machine does not show it. */
	COST_SKIP_CODE = 2,
	COST_SKIP_MARKER = 2,
	COST_SKIP_BRANCH = 2,
	COST_SKIP_INLINED_ARGUMENT = 2, /* a macro need not evaluate its arguments */
	COST_SKIP_REMOVED_CALL = 4,	/* it has no code at all, yet others call that function */
	COST_SKIP_OTHER_PART = 6, /* its code is in another part of a function that was split */
	COST_SKIP_CALL = 8,

	/* The machine shows something that the path through the source does not account for. */
	COST_IGNORE_LATE = 1, /* its statement has run already: sunk code, or a cleanup */
	COST_IGNORE_CODE = 2,
	COST_IGNORE_UNLOCATED = 2,
	COST_IGNORE_STORE = 4,
	COST_IGNORE_RESULT = 4,
	COST_IGNORE_MARKER = 4,
	COST_IGNORE_BRANCH = 6,
	COST_IGNORE_CALL = 10,
	COST_OTHER_CASE = 10, /* an edge of a switch leads to an arm whose values go elsewhere */

	/* It is accounted for, but not as the line table has it. */
	COST_NEARBY = 1,	/* by the place of the comparison, or by a macro that has no call */
	COST_OTHER_OPERAND = 2, /* by another condition of the same test */
	COST_REPEATED_MARKER = 2,
	COST_OTHER_POLARITY = 3, /* by the outcome that its comparison does not give */
	COST_MISPLACED = 3,	 /* by a statement that it does not name */
	COST_REPEATED = 4,	 /* as a second call or branch of a statement whose text has one */

	/* The source takes a way that its text does not show. */
	COST_TAIL_RECURSION = 1,
	COST_FORGET_RESULT =
		2, /* of an inlined `return`, so that the caller may test it either way */
	COST_LEAVE_INLINED = 2, /* so that a function is not taken to have run twice for nothing */
	COST_MACRO_BRANCHES_AWAY = 2,
	COST_MACRO_JUMPS_AWAY = 5,

	/* The graphs disagree, and the path goes on wherever the code is. No cost is higher. */
	COST_DISAGREE = 20,
	COST_IMPOSSIBLE = 100,
};
