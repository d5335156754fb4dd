/* Sorts a run's records into system calls, task by task, and keeps those that fail. */
#pragma once

#include "record/live_reader.h"
#include "why/capture/probe_set.h"
#include "why/failure.h"

/* Its arguments must outlive it. */
struct collector *collector_new(struct live *live, const struct sensors *sensors,
				struct failures *failures, GError **error);
void collector_free(struct collector *collector);

typedef struct collector Collector;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Collector, collector_free)

/* Takes records in time order. Gives the failure that this one completes and is kept, or NULL. */
struct failure *collector_take(struct collector *collector, struct tep_record *record);

bool collector_saw_loss(const struct collector *collector);
