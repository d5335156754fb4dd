/*
 * The ways that the branches of one outermost call went, callees included, and where two such calls
 * part. A profile is a set: it does not matter how often a loop went round.
 */
#pragma once

#include "lib/trace/call.h"

/* An item of the call or of a callee, in the order they ran. */
struct path_event {
	const struct call *call;
	const struct call_item *item;
	unsigned int frame; /* the machine frames around it */
};

struct path_profile {
	struct call *call;
	GArray *events;	    /* struct path_event: lines and branches */
	uint64_t signature; /* equal for calls that went the same ways and failed alike */
	GPtrArray *ways;    /* in the order they were first taken */
	GHashTable *ways_by_key, *branches, *callees, *loop_lines;
};

/* The call must have its ITEM_BRANCH items. The profile keeps a reference to it. */
struct path_profile *path_profile_new(struct call *call);
void path_profile_free(struct path_profile *profile);

/* From the most telling kind of difference to the least. */
enum parting_kind {
	PARTING_CONDITION,
	PARTING_ITERATION,   /* a condition in a loop that ran a different number of times */
	PARTING_RESULT,	     /* no condition, but the results differ */
	PARTING_CALLEE,	     /* a condition in a callee that returned the same in both */
	PARTING_LOOP_LENGTH, /* only whether a loop went on */
	PARTING_NONE,
};

struct parting {
	enum parting_kind kind;
	guint event, base_event; /* the branch in each; for PARTING_RESULT, past the last event */
};

/* The first difference of the most telling kind. The calls must be of the same machine code. */
struct parting path_profile_compare(const struct path_profile *profile,
				    const struct path_profile *base);
