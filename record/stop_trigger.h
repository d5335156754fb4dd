/*
 * Ends a recording when the code of --stop-at runs. Where a hit of one site proves that, a trigger
 * in the kernel turns the buffer off at once. A line that only a path can show, such as a `return`
 * with no instruction of its own, is watched for in a second buffer, and stops it a moment later.
 */
#pragma once

#include "preprocess/plan.h"
#include "record/install.h"
#include "record/run.h"

/*
 * For each statement of `map`, which was planned from `options`, whether it belongs to a SPEC that
 * has `stops` set. Fails if none can be seen to run. Free it.
 */
bool *stop_statements_find(const struct map *map, const struct plan_options *options,
			   GError **error);

/* `instance` records the probes, and has its scope already. */
struct stop_trigger *stop_trigger_new(struct run *run, struct probes *probes, struct map *map,
				      const bool *statements, const char *instance, GError **error);

/* Free it before the probes are removed. */
void stop_trigger_free(struct stop_trigger *trigger);

typedef struct stop_trigger StopTrigger;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(StopTrigger, stop_trigger_free)

/* Call it when the buffer is turned on, and then poll at least every LIVE_PERIOD_MS. */
void stop_trigger_start(struct stop_trigger *trigger);

/* With `last`, it waits for no more hits. */
bool stop_trigger_has_fired(struct stop_trigger *trigger, bool last);
