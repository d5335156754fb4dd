/*
 * Finds the origin of a failure from one run. It joins slices up: through memory to the store, from
 * an argument to the caller, and from a test down into the function whose result it looked at.
 */
#pragma once

#include "why/failure.h"
#include "why/finding.h"

/* NULL if nothing can be said, and then *no_origin says why. */
struct finding *origin_find(struct kernel_code *code, const struct failures *run,
			    const struct failure *failure, const char **no_origin);
