/*
 * Finds the test behind a value that is computed with no branch. `capable() ? 0 : -EPERM` may be
 * compiled as the result less one, and `x < 0 ? -EINVAL : 0` as a shift and a mask.
 */
#pragma once

#include "why/call_frame.h"

/*
 * Returns the step that reduced the input of step `made` to two possible values: a call that
 * returns a bool, or an instruction that keeps one bit. Only arithmetic with constants may lie
 * between the two. Returns MAP_NONE if there is no such step.
 */
uint32_t branchless_test_find(const struct call_frame *frame, uint32_t made);

/* The call whose result step `made` has changed by arithmetic with constants, or MAP_NONE. */
uint32_t call_behind_step(const struct call_frame *frame, uint32_t made);
