/*
 * Chooses, of all the calls in two traces, the two to compare: the call that stands out in one, and
 * its nearest counterpart in the other. Calls that the traces have in common, as those of a
 * program's start-up mostly are, cancel out.
 */
#pragma once

#include "annotate/calls/path_profile.h"

/* The outermost calls of one trace. Of those that went the same way, it keeps the latest. */
struct call_set *call_set_new(void);
void call_set_free(struct call_set *set);

typedef struct call_set CallSet;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CallSet, call_set_free)

/* A `call_ended` function for the builder. `context` is the set. It ignores lost calls. */
void call_set_add(void *context, struct call *call);

uint64_t call_set_size(const struct call_set *set);

/* The calls that were not kept, because there were too many different ones. */
uint64_t call_set_dropped(const struct call_set *set);

struct call_match {
	const struct path_profile *profile, *base; /* NULL if no calls differ */
	struct parting parting;
	unsigned int others; /* how many other paths are not in the base either */
	bool has_common_function;
	bool has_new_error; /* the call failed as none in the base did */
};

/*
 * If no call of `set` stands out, one of the base may. Unless `set` has all the calls of its trace,
 * that must be a failure.
 */
struct call_match call_sets_match(const struct call_set *set, const struct call_set *base,
				  bool is_whole);
