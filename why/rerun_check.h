/* Checks that the origin which a rerun shows can also be that of the first run's failure. */
#pragma once

#include "why/failure.h"
#include "why/finding.h"

/*
 * The first run must have made each call that leads to the finding, and the last call before its
 * test. It may have made others that the test does not rule out, such as one that logs only once.
 */
bool finding_fits_failure(const struct finding *finding, const struct failure *first);
