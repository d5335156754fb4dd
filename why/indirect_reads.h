/*
 * Reads what an unprobeable function tested, from a probe in a function that it calls soon after.
 * At that entry the caller's stack and its callee-saved registers are as the tests left them, so a
 * probe can follow the same chains of pointers.
 */
#pragma once

#include "why/call_frame.h"

/* Asks for the loads of a frame's assumed steps. Returns the function to probe, or NULL. */
struct kernel_function *indirect_reads_request(const struct call_frame *frame);

/*
 * Gives the state before a step of such a frame what was read at its next call, or else takes
 * away what was read at an earlier one.
 */
void indirect_reads_apply(const struct call_frame *frame, uint32_t step,
			  struct abstract_state *state);
