/*
 * Finds the test behind a value that is computed with no branch. `capable() ? 0 : -EPERM` may be
 * compiled as the result less one, and `x < 0 ? -EINVAL : 0` as a shift and a mask.
 */
#pragma once

#include "why/call_frame.h"

/*
 * The step that left just two values possible, from which constants alone led to what the step
 * `made` computed: a call that returns a bool, or an instruction that keeps one bit. Or MAP_NONE.
 */
uint32_t branchless_test_find(const struct call_frame *frame, uint32_t made);
