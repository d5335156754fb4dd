/* Selects, from the ranked failures of a run, those to explain. */
#pragma once

#include "why/failure.h"

/* The failures to explain, in time order. They still belong to `failures`. */
GPtrArray *failures_select(const struct failures *failures, bool command_failed);

/* Whether a process that is being watched has failed in a way that is worth explaining. */
bool failure_is_wanted(const struct failure *failure, const struct failure_filter *filter);
