/* The programs and libraries that a run of the ptrace back end watches, and their results. */
#pragma once

#include "record/count/backend.h"
#include "record/count/ptrace/tracer_process.h"

/* Plans the breakpoints of the request's map, if it has one. Notes and maps go to `result`. */
struct programs *programs_new(const struct count_request *request, struct count_result *result,
			      GError **error);
void programs_free(struct programs *programs);

typedef struct programs Programs;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Programs, programs_free)

/*
 * Gives the breakpoints of a file that a process has loaded, or an empty table. With no map in the
 * request, it plans the file now if its source is in the project.
 */
bool programs_load(struct programs *programs, const char *path, struct tracer_process *tracer,
		   struct shared_table *table, GError **error);

/* Adds the counts to the result. Unless `throughout`, any process may have run unseen. */
void programs_count(struct programs *programs, bool throughout);
