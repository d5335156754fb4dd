/*
 * Selects the instructions that the next run probes. A poor selection costs another run, but never
 * gives a wrong answer, because the slice asks again from where it stopped.
 */
#pragma once

#include "why/call_frame.h"

/*
 * Marks as PROBE_WANTED the instructions that would complete the path of this frame, and of the
 * callees from which an error most likely came. Adds each function that has any to `functions`, the
 * likeliest first.
 */
void probes_select(struct call_frame *frame, GPtrArray *functions);

/* Marks every block of a function. Returns whether any has no probe yet. */
bool probes_select_all_blocks(struct kernel_function *function);
