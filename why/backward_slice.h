/*
 * A dynamic backward slice: follows the value that a call returned back through its callees, to the
 * instruction that produced it and the test that decided it.
 */
#pragma once

#include "why/call_frame.h"

struct finding {
	int64_t number; /* the value */
	/*
	 * The deciding test. If `inexact_reason` is set, the nearest place that the slice reached.
	 */
	struct call_frame *frame;
	uint32_t instruction;
	uint32_t step; /* the deciding step; in a return chain, the last step */
	char *inexact_reason;
	bool unconditional; /* there is no test: the function always gives this */
	uint32_t made;	    /* the instruction of this frame that made the value, or MAP_NONE */
	struct call_frame *needs_probes; /* more probes here or in its callees may help; or NULL */

	/* If the test looked at what a function returned: */
	uint32_t call; /* the step, else MAP_NONE */
	struct result_type type;
	int64_t result;
	struct finding *inner; /* why it returned that, or NULL */
};

/*
 * `number` is an errno with its sign. `arguments` are those of the system call if `root` is its
 * handler, else NULL. The finding points into `root` and its callees.
 */
struct finding *backward_slice(struct call_frame *root, int64_t number, const uint64_t *arguments);

/* The same from return values alone, for a machine without instruction semantics. */
struct finding *return_chain_follow(struct call_frame *root, int64_t number);

/* These take ownership of `inexact_reason`. */
struct finding *finding_new(struct call_frame *frame, uint32_t instruction, int64_t number,
			    char *inexact_reason);

/* A finding at `instruction` or, if the function cannot be probed, at the call that led to it. */
struct finding *finding_nearest(struct call_frame *frame, uint32_t instruction, int64_t number,
				char *inexact_reason);
void finding_free(struct finding *finding);

/* Whether the function that the test looked at returned an errno. */
bool finding_tests_errno(const struct finding *finding);
