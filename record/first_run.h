/* The first of the two runs that --rerun allows. It shows which functions COMMAND enters. */
#pragma once

#include "record/function_tracer.h"

/* Start it as { 0 }. */
struct rerun {
	bool allowed;
	bool done;  /* COMMAND has had its first run */
	int status; /* of that run */
};

/*
 * Starts the run, reads the tracer (or NULL) until the run ends, and waits for COMMAND. After each
 * reading it calls `after_read`, if that is not NULL, with the number of calls. Standard input is
 * put back where it was, if it is a file. Fails with ERROR_INTERRUPTED if a signal came.
 */
bool first_run_make(struct run *run, struct function_tracer *tracer, struct rerun *rerun,
		    void (*after_read)(void *context, uint64_t calls), void *context,
		    GError **error);

/* Warns if the second run ended otherwise than the first, if there was one. */
void rerun_compare_status(const struct rerun *rerun, int status);

/* run_finish(), and then that. */
int rerun_finish(const struct rerun *rerun, struct run *run, GError **error);
