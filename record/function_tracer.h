/*
 * Runs the kernel's function tracer in a buffer instance of its own, for the tasks of a run. It
 * ignores --comm and --cgroup, and so may see more tasks than the run's probes do.
 */
#pragma once

#include "lib/trace/path_tracker.h"
#include "record/run.h"

struct traced_call {
	uint64_t callee; /* at or just after its entry; both addresses are run-time ones */
	uint64_t return_address;
	struct hit hit; /* its task and context */
};

struct function_tracer_options {
	/* What to write to set_ftrace_filter, which must select something; or NULL for all. */
	const char *filter;
	void (*take)(void *context, const struct traced_call *call);
	void *context;
};

/* Fails, saying what to change, if the tracer cannot or must not run in this instance. */
bool function_tracer_check(const char *instance, GError **error);

/* It records nothing until it is started. Free it before the run's session ends. */
struct function_tracer *
function_tracer_new(struct run *run, const struct function_tracer_options *options, GError **error);
void function_tracer_free(struct function_tracer *tracer);

typedef struct function_tracer FunctionTracer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FunctionTracer, function_tracer_free)

const char *function_tracer_instance(const struct function_tracer *tracer);

bool function_tracer_start(struct function_tracer *tracer, GError **error);

/* Passes the calls that are ready to `take`, and gives their number. */
uint64_t function_tracer_read(struct function_tracer *tracer);

/* Passes on the rest. Gives why calls may have gone unseen, as a clause, or NULL. */
const char *function_tracer_stop(struct function_tracer *tracer);
