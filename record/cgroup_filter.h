/*
 * Confines the events of buffer instances to a cgroup. tracefs can filter only by PID, so this
 * lists the group's tasks there. The kernel adds those that they start. A task that is moved in or
 * out is noticed a moment later, which is reported as a gap.
 */
#pragma once

#include "record/probe_monitor.h"

struct cgroup_filter *cgroup_filter_new(struct session *session, const char *path, GError **error);
void cgroup_filter_free(struct cgroup_filter *filter);

/* Call it after any scope_exclude_task() on the instance. */
bool cgroup_filter_add_instance(struct cgroup_filter *filter, const char *instance, GError **error);

/* Catches up, and forgets the moves so far. */
void cgroup_filter_start(struct cgroup_filter *filter);

/* Call cgroup_filter_update() when this is readable, and at least ten times a second. */
int cgroup_filter_descriptor(const struct cgroup_filter *filter);
void cgroup_filter_update(struct cgroup_filter *filter);

void cgroup_filter_add_gaps(const struct cgroup_filter *filter, GArray *gaps,
			    const struct map *map);
