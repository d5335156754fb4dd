/*
 * For --call: follows each task through its calls of one kernel function, and turns those that fail
 * into the entries of a recording.
 */
#pragma once

#include "why/capture/return_condition.h"
#include "why/capture/tracker.h"

/* It serves one run. Its arguments must outlive it. */
struct tracker *function_tracker_new(const struct tracker_input *input,
				     const struct return_condition *condition);
