/*
 * The back ends of `cover`. Each makes a whole run: it starts COMMAND, finds out how often the
 * blocks and edges of the code ran, and removes whatever it put in place to find that out.
 */
#pragma once

#include "lib/flow/solver.h"
#include "preprocess/counter_placement.h"
#include "preprocess/plan.h"
#include "record/first_run.h"

struct count_request {
	const struct scope_options *scope;
	struct child_options launch;
	struct map *map; /* a back end marks in it the sites that it cannot use */
	/* With no map, how to plan the programs that COMMAND runs: see preprocess/project_plan.h.
	 */
	const struct plan_options *project;
	struct counter_options placement; /* `once` and `every_block`, as the user gave them */
	struct rerun *rerun;		  /* may be NULL */
	unsigned int max_sites;		  /* 0 for the default */
};

/* The counts of one map. The result owns the flow, but not the map. */
struct counted_map {
	const struct map *map;
	struct flow *flow; /* solved */
};

struct count_result {
	const struct count_backend *backend;
	GArray *maps;	       /* of struct counted_map */
	GPtrArray *own_maps;   /* those that the back end has planned itself */
	GPtrArray *notes;      /* sentences on what limits the result */
	uint64_t lost;	       /* hits that were skipped or dropped */
	bool incomplete;       /* some code may have run unseen, any number of times */
	bool exited;	       /* the run ended because COMMAND or the watched process did */
	GError *removal_error; /* the counts are good, but something could not be removed */
	void *state;	       /* the back end's own, until it has finished */
};

struct count_backend {
	const char *name;
	/* Makes the run and fills in the result. It returns when counting ends. */
	bool (*count)(const struct count_request *request, struct count_result *result,
		      GError **error);
	/* Waits for COMMAND, gives its status as child_finish() does, and frees `state`. */
	int (*finish)(struct count_result *result, GError **error);
	/* Frees a `state` that is not NULL without waiting for COMMAND, after an error. */
	void (*abandon)(struct count_result *result);
};

/* Counts with kprobes and uprobes. It needs root and tracefs. */
extern const struct count_backend probe_backend;

/* Finds out whether the code of COMMAND's programs ran at least once. Any user can use it. */
extern const struct count_backend ptrace_backend;

/* Sets *backend to the back end of this name, or to NULL for "auto". */
bool count_backend_find(const char *name, const struct count_backend **backend, GError **error);

/* What "auto" stands for: probes, unless ptrace can do the job and they cannot. */
const struct count_backend *count_backend_choose(const struct count_request *request);

/* Calls the back end's count(). Clear the result afterwards, even if this fails. */
bool count_run(const struct count_backend *backend, const struct count_request *request,
	       struct count_result *result, GError **error);

/* Calls the back end's finish(). That can take long, so a report should not wait for it. */
int count_finish(struct count_result *result, GError **error);

/* The finish() and abandon() of a back end whose `state` is its struct run. */
int count_finish_run(struct count_result *result, GError **error);
void count_abandon_run(struct count_result *result);

void count_result_add_note(struct count_result *result, const char *format, ...)
	G_GNUC_PRINTF(2, 3);
void count_result_clear(struct count_result *result);

typedef struct count_result CountResult;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CountResult, count_result_clear)
