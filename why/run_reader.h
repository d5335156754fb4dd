/*
 * Reads one run of a recording: notes which instructions had probes, ties each event to its code,
 * and names and ranks the failures.
 */
#pragma once

#include "why/failure.h"
#include "why/recording.h"

struct recorded_run {
	struct failures *failures; /* the caller's to free */
	int status;		   /* the command's, if it ran to its end */
	bool lossy;
	bool final; /* there can be no further run */
};

/*
 * Asks for probes on the PROBE_WANTED instructions of `functions`, and reads the next run. Where a
 * process is watched, the run ends at a failure like `awaited` or, if that is NULL, at the first
 * that is worth explaining. The filter must outlive the run.
 */
bool run_read(struct recording_source *source, struct kernel_code *code,
	      const struct failure_filter *filter, const GPtrArray *functions,
	      const struct failure *awaited, struct recorded_run *run, GError **error);
