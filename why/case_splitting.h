/*
 * Divides a step whose path is not known into cases, each of which says more. Every path that the
 * step allows is in some case, so what holds in all of them is proved.
 */
#pragma once

#include "why/call_frame.h"

/*
 * The cases of a gap, or of a conditional select whose condition is not known. Each is an array of
 * struct frame_step for frame_assume(). NULL if the step is neither.
 */
GPtrArray *step_cases(const struct call_frame *frame, uint32_t index);

/* Puts one of those cases in the step's place. The frame takes over what the case's steps own. */
void frame_assume(struct call_frame *frame, uint32_t index, GArray *steps);
