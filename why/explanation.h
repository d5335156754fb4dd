/*
 * The explanation of one failure, in terms of the source. Its names and files belong to the struct
 * kernel_code, and its values to the finding. Both must outlive it.
 */
#pragma once

#include "why/failure.h"
#include "why/line_refinement.h"
#include "why/tested_values.h"

/* An errno that was turned into another on its way up. */
struct errno_replacement {
	struct source_location location;
	int from, to;
};

/* A function whose result the origin, or the cause before this one, tested. */
struct failure_cause {
	const char *function;
	char result[32];
	bool is_inlined; /* and so has no result that could be seen */
	struct source_location
		location;  /* its own deciding test; `function` is NULL if not proved */
	GPtrArray *values; /* of struct tested_value, which that test used */
};

/* The error was kept in memory on its way up. */
struct stored_error {
	struct source_location stored;
	struct source_location read; /* `function` is NULL if the task itself read it */
};

/* errno, or a global like it, as a library's call left it. */
struct error_assignment {
	const char *name, *value;
	struct source_location stored;
	struct source_location decided; /* `function` is NULL if not proved */
};

struct traced_branch {
	struct source_location from, to;
	bool taken;
};

struct explanation {
	const struct failure *failure;
	struct source_location origin; /* `function` is NULL if there is none */
	bool exact, unconditional;
	char *reason;	      /* why it is not exact, or NULL */
	GPtrArray *values;    /* of struct tested_value */
	char *condition;      /* the one that decided, of a test with several; or NULL */
	const char *lookup;   /* the path that was being looked up, if not the call's own */
	GArray *candidates;   /* of struct source_location: other tests that fit the trace */
	GArray *stores;	      /* of struct stored_error, from the origin outwards */
	GArray *calls;	      /* of struct location, from the origin's caller outwards */
	GArray *replacements; /* from the origin outwards */
	GArray *causes;
	GArray *assignments;		/* of struct error_assignment */
	struct system_call system_call; /* the one behind a program's failure; or its error is 0 */
	const struct explanation *kernel; /* of that call, or NULL */
	GArray *branches;		  /* NULL unless they were asked for */
	bool branches_complete;		  /* no part of the path is missing from them */
	GPtrArray *next;		  /* the SPECs that would tell more */
	bool unfinished;		  /* another run would */
	GPtrArray *notes;
};

struct explanation *explanation_new(const struct failure *failure);
void explanation_free(struct explanation *explanation);

/* Call sources_load() on the files from refine_list_files() first. */
void explanation_take_finding(struct explanation *explanation, const struct finding *finding);

/* Lists the branches of every call of `functions` during the failure, in the order they ran. */
void explanation_add_branches(struct explanation *explanation, const GPtrArray *functions);
