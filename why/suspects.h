/*
 * Chooses what the next run probes. A wrong choice costs a further run, never a wrong answer: the
 * trail asks again from where it has got to.
 */
#pragma once

#include "why/frame.h"

/*
 * Marks the instructions that would settle the path of this frame, and of the callees from which
 * an error most likely came. Adds each routine that has any to `routines`, the likeliest first.
 */
void suspects_mark(struct frame *frame, GPtrArray *routines);

/* Marks every block of a routine. Tells whether any has no probe yet. */
bool suspects_mark_whole(struct routine *routine);
