/*
 * Follows each task through its system calls, and turns the trace's records into the entries of a
 * recording. The events of a call that succeeds are dropped.
 */
#pragma once

#include "why/capture/tracker.h"

/* It serves one run. `input` must outlive it. */
struct tracker *syscall_tracker_new(const struct tracker_input *input);
