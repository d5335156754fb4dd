/*
 * Goes on from a library's failure into the kernel: runs the command again with the kernel traced,
 * and explains the system call that the failure came from.
 */
#pragma once

#include "why/analysis.h"
#include "why/capture/capture.h"

/*
 * If the answer ends at such a call, it gets the kernel's explanation, or else a note that says why
 * not. That lasts until the result, which may be NULL, is freed. `capture` is NULL for a replay.
 */
struct system_call_rerun *system_call_rerun(struct answer *answer,
					    const struct capture_options *capture,
					    const struct plan_options *plan,
					    const struct analysis_options *options);
void system_call_rerun_free(struct system_call_rerun *rerun);

typedef struct system_call_rerun SystemCallRerun;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SystemCallRerun, system_call_rerun_free)
