/* What `linetrace record` does: sets a map's probes, and has trace-cmd record them for a run. */
#pragma once

#include "lib/map/map.h"
#include "record/run.h"
#include "record/stack_resolver.h"
#include "record/tracecmd_options.h"

struct recording_options {
	struct tracecmd_options *tracecmd; /* the run's own options are added to it */
	unsigned int max_sites;		   /* 0 for the default */
	bool switches;			   /* record sched_switch too */
	const bool *stops;		   /* from stop_statements_find(), or NULL */
	/*
	 * May add to the trace when it is complete and the probes are off, before it takes the
	 * place of an earlier file. `path` is NULL if the trace was sent to another machine.
	 */
	void (*amend)(struct stack_resolver *resolver, const char *path);
	struct stack_resolver *resolver; /* or NULL */
};

/* Fails if this machine cannot make such a recording. It changes nothing, and needs no map. */
bool recording_check(const struct tracecmd_options *tracecmd, const struct scope_options *scope,
		     GError **error);

/* Whose hits are recorded. As with trace-cmd, a COMMAND narrows that only under -F. */
struct scope_options recording_traced_scope(const struct tracecmd_options *tracecmd,
					    const struct scope_options *scope);

/* Starts the run, and returns when the trace is saved and the session has ended. */
bool recording_run(struct run *run, struct map *map, const struct recording_options *options,
		   GError **error);
