/* What `why` has to say. Names and files in it belong to the code, which must outlive it. */
#pragma once

#include "why/failure.h"
#include "why/wording.h"

/* An errno that was turned into another on its way up. */
struct replacement {
	struct location location;
	int from, to;
};

/* A function whose result the origin, or the cause before this one, tested. */
struct cause {
	const char *function;
	char result[32];
	struct location location; /* its own deciding test; `function` is NULL if not proved */
};

struct branch {
	struct location from, to;
	bool taken;
};

struct verdict {
	const struct failure *failure;
	struct location origin; /* `function` is NULL if there is none */
	bool exact, unconditional;
	char *reason;	      /* why it is not exact, or NULL */
	GArray *calls;	      /* of struct location, from the origin's caller outwards */
	GArray *replacements; /* from the origin outwards */
	GArray *causes;
	GArray *branches;    /* NULL unless they were asked for */
	bool branches_whole; /* no stretch of a path is missing from them */
	GPtrArray *next;     /* the SPECs that would tell more; empty if the search is finished */
	GPtrArray *notes;
};

struct verdict *verdict_new(const struct failure *failure);
void verdict_free(struct verdict *verdict);

/* Call sources_load() on what wording_list_files() gives first. */
void verdict_take_finding(struct verdict *verdict, const struct finding *finding);

/* Lists the branches of every call of `routines` during the failure, in the order they ran. */
void verdict_add_branches(struct verdict *verdict, const GPtrArray *routines);
