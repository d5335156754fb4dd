/* Runs the reading of a trace in a child process, where a crash or an endless loop does no harm. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Fills in `result`, or fails. Whatever it prints to standard output is thrown away. */
typedef bool subprocess_job(void *context, GString *result, GError **error);

/* Gives the job's result, or its error, or one that says how it died. */
GBytes *subprocess_run(subprocess_job *job, void *context, GError **error);

/* Tells that the job goes on. It is stopped if it computes for some seconds without a beat. */
void subprocess_heartbeat(void);

/* Lifts that limit until the next beat, for work that does not depend on the trace's size. */
void subprocess_pause(void);
