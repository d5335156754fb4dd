/*
 * Separates tests that the compiler merged. GCC makes one condition of `if (a) return -EINVAL; if
 * (b) return -EINVAL;`, and attributes all its branches to one of the two lines. The variable that
 * a branch compares can tell them apart.
 */
#pragma once

#include "why/finding.h"

/*
 * Moves `place` to the source test that the finding's branch belongs to, and returns 0. If that is
 * ambiguous, it returns the line of the other candidate.
 */
uint32_t merged_tests_resolve(const struct finding *finding, struct place *place);
