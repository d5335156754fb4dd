/*
 * Finds the lines of the kernel that made system calls fail, from a recording and debuginfo alone.
 * docs/why.md has the method. The steps, and their files:
 *
 *	run_reader		reads a run's failures, and failure_ranking ranks them
 *	failure_selection	picks those to explain
 *	call_frame		reconstructs the path of each call from its trace events
 *	backward_slice		follows the error back along those paths to the deciding_test
 *	probe_selection		picks the next run's probes, if a path has a gap that matters
 *	explanation		puts the result in terms of the source, with line_refinement
 */
#pragma once

#include "why/explanation.h"
#include "why/recording.h"

struct analysis_options {
	GArray *errors;			/* of int, from --errno; or NULL */
	GPtrArray *syscalls;		/* from --syscall, or NULL */
	const struct system_call *like; /* only the failures of this call, or NULL */
	bool branches;
	bool no_source;
	bool rerun;
	unsigned int max_runs; /* 0 for the default */
	/* Without `rerun`, it is asked once whether to rerun for these failures. It may be NULL. */
	bool (*ask)(const GPtrArray *failures);
};

struct answer {
	GPtrArray *explanations; /* in time order */
	struct failures *others; /* its counts are those of the first run's other failures */
	unsigned int runs;	 /* or, for a process, the failures that were waited for */
	int status;		 /* of the command's first run */
	const char *call;	 /* the function of --call, or NULL */
	bool lossy;
	bool wanted_rerun; /* a rerun was needed, but there was no --rerun and no terminal */
	struct failure_filter filter;
	GPtrArray *findings;	 /* which the explanations point into */
	GPtrArray *run_failures; /* the struct failures of each run, which the rest points into */
};

/*
 * Reads as many runs as it needs, and finishes the source. The arguments must outlive the answer.
 * Fails with ERROR_INTERRUPTED if a signal comes before the first run starts.
 */
struct answer *analyse_recording(struct recording_source *source, struct kernel_code *code,
				 const struct analysis_options *options, GError **error);
void answer_free(struct answer *answer);

typedef struct answer Answer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answer, answer_free)

/* Whether the search for some failure's origin was finished, and found one. */
bool answer_has_origin(const struct answer *answer);
