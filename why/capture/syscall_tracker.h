/*
 * Follows each task through its system calls, and turns the trace's records into the entries of a
 * recording. The events of a call that succeeds are dropped.
 */
#pragma once

#include "record/live_reader.h"
#include "why/capture/probe_set.h"

/* It serves one run. Its arguments must outlive it. */
struct syscall_tracker *syscall_tracker_new(struct live *live, const struct probe_set *probes,
					    const struct recording_sink *sink, GError **error);
void syscall_tracker_free(struct syscall_tracker *tracker);

typedef struct syscall_tracker SyscallTracker;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SyscallTracker, syscall_tracker_free)

/* Takes records in time order. Returns true if the sink asks to end the run at this one. */
bool syscall_tracker_take(struct syscall_tracker *tracker, struct tep_record *record);
