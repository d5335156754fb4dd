/* Picks the failures that are worth explaining. */
#pragma once

#include "why/failure.h"

/* Those to explain, in time order. They are still the set's. */
GPtrArray *failures_select(const struct failures *failures, bool command_failed);

/* Whether a process that is being watched has failed in a way that is worth explaining. */
bool failure_is_wanted(const struct failure *failure, const struct failure_filter *filter);
