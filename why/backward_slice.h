/*
 * A dynamic backward slice: follows the output of a call back through its callees, to the
 * instruction that produced it and the test that decided it. It stops where the path is not known.
 */
#pragma once

#include "why/finding.h"

/* The output that a frame is known to have had. */
struct slice_goal {
	int64_t number; /* an errno has its sign */
	uint8_t size;
	const uint64_t *arguments; /* of the system call if the frame is its handler, else NULL */
};

/*
 * The finding points into `root` and its callees. *conflicts is the number of branches that went
 * against the values known on the path.
 */
struct finding *backward_slice(struct call_frame *root, const struct slice_goal *goal,
			       unsigned int *conflicts);
