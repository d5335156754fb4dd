/*
 * Finds the lines of the kernel that made a command's system calls fail. The method is in
 * docs/why.md.
 *
 *	observer  runs the command under the function tracer and the probes so far
 *	choice    says which of its failed calls matter, by their weighing
 *	frame     reads each function's path out of the trace
 *	trail     follows the error along those paths, and decision finds the test
 *	suspects  picks the next probes, if a path has a gap where it matters
 *	verdict   puts the test in terms of the source
 */
#pragma once

#include "why/capture/capture.h"
#include "why/explanation.h"

struct why_options {
	struct observer_options observer;
	const struct map *traced; /* what -L names, or NULL. The command is then run just once */
	bool branches;
	bool no_source;
	bool rerun;
	/*
	 * Without `rerun`, it is asked once whether to run again for these failures. May be NULL.
	 */
	bool (*ask)(const GPtrArray *failures);
};

struct answer {
	GPtrArray *explanations; /* in time order */
	struct failures *others; /* its counts are those of the first run's other failures */
	unsigned int runs;	 /* or looks at a process */
	int status;		 /* of the command's first run */
	bool lossy;
	bool wanted_rerun;   /* and could not ask for leave */
	GPtrArray *observed; /* each run's failures */
};

/* The code and the options must outlive the answer. */
struct answer *why_ask(struct kernel_code *code, const struct why_options *options, GError **error);
void answer_free(struct answer *answer);

typedef struct answer Answer;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Answer, answer_free)

/* Whether the search for some failure's origin was finished, and found one. */
bool answer_has_origin(const struct answer *answer);
