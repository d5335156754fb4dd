/*
 * GCC makes one condition of `if (a) return -EINVAL; if (b) return -EINVAL;`, and puts all its
 * branches down to one of the two lines. The variable that a branch looks at can tell them apart.
 */
#pragma once

#include "why/backward_slice.h"

/*
 * Moves `place` to the test of the source that the finding's branch makes. Gives 0, or if that
 * cannot be told, the line of another that it may be.
 */
uint32_t merged_tests_resolve(const struct finding *finding, struct place *place);
