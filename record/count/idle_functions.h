/*
 * Makes `cover --rerun` cheap. The kernel functions that a first run of COMMAND does not enter are
 * idle, and get no probes. The function tracer watches their entries in the second run, so each is
 * known either not to have run at all, or to have run in some unknown way.
 *
 *	idle = idle_functions_find(run, map, rerun, error);	the first run
 *	... install probes for the rest ...
 *	idle_functions_arm(idle, error);
 *	idle_functions_watch(idle, error);
 *	... the second run ...
 *	idle_functions_stop(idle);
 *	idle_functions_judge(idle, flow, result);
 */
#pragma once

#include "record/count/backend.h"

/* Whether the map has kernel code, and so could have idle functions. */
bool idle_functions_are_possible(const struct map *map);

/* Afterwards the run has a new COMMAND, which is held. */
struct idle_functions *idle_functions_find(struct run *run, const struct map *map,
					   struct rerun *rerun, GError **error);
void idle_functions_free(struct idle_functions *idle);

/* For each of the map's machine functions, whether it is idle. */
const bool *idle_functions_machine_functions(const struct idle_functions *idle);

/* Sets up the tracer, which is slow, and then starts it, which is not. */
bool idle_functions_arm(struct idle_functions *idle, GError **error);
bool idle_functions_watch(struct idle_functions *idle, GError **error);
void idle_functions_stop(struct idle_functions *idle);

/* Sets the counts of the idle machine functions, and notes those that could not be judged. */
void idle_functions_judge(const struct idle_functions *idle, struct flow *flow,
			  struct count_result *result);
