/*
 * Chooses what the next run probes. A wrong choice costs a further run, never a wrong answer: the
 * trail asks again from where it has got to.
 */
#pragma once

#include "why/call_frame.h"

/*
 * Marks the instructions that would settle the path of this frame, and of the callees from which
 * an error most likely came. Adds each routine that has any to `routines`, the likeliest first.
 */
void probes_select(struct call_frame *frame, GPtrArray *functions);

/* Marks every block of a routine. Tells whether any has no probe yet. */
bool probes_select_all_blocks(struct kernel_function *function);
