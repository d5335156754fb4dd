/*
 * Counts how often sites are hit, with no trace, and infers the rest. A run goes:
 *
 *	counter_new, counter_install..., counter_run, counter_free, session_end
 */
#pragma once

#include "lib/flow/solver.h"
#include "record/scope.h"

struct count_options {
	const struct scope_options *scope;
	struct child *child;	 /* the held command, or NULL */
	unsigned int max_sites;	 /* 0 for the default */
	bool once;		 /* ask only whether sites fire, and retire those that have */
	bool trust_kernel_calls; /* as the sites were chosen */
};

/* The session, the map and the scope must outlive it. */
struct counter *counter_new(struct session *session, struct map *map,
			    const struct count_options *options);
void counter_free(struct counter *counter);

typedef struct counter Counter;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Counter, counter_free)

/* Adds counters to the `chosen` sites. Those that the kernel refuses are marked in the map. */
bool counter_install(struct counter *counter, const bool *chosen, GError **error);

/* For each site, whether it has a counter, or another counter tells of it. */
const bool *counter_sites(const struct counter *counter);

struct count_result {
	struct flow *flow;	/* solved; the caller frees it */
	bool exited;		/* the run ended because the command or the process did */
	uint64_t missed;	/* hits that the kernel says it may have skipped */
	unsigned int disturbed; /* routines that tasks were inside at the start or the stop */
	bool incomplete;	/* some sites may have been hit unseen, any number of times */
	GPtrArray *notes;	/* sentences on what limits the result; the caller frees it */
};

/* Arms the counters, releases the command, and counts until the run ends. */
bool counter_run(struct counter *counter, struct count_result *result, GError **error);
