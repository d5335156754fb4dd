/* Undoes a run's journal, be it our own or a dead run's, and removes what `probes --install` left.
 */
#pragma once

#include "record/host/journal.h"

/* Both do nothing if it is not there. The group's events are turned off in every instance first. */
bool clean_group(const char *group, GError **error);
bool clean_instance(const char *name, GError **error);

/* Undoes this run's journal and discards it. If that fails, it is left for the next run. */
bool clean_own_journal(struct journal *journal, GError **error);

/* Undoes all of it but the directories of partial output, and keeps the journal. */
bool clean_kernel_state(struct journal *journal, GError **error);

/* Undoes and discards a journal, for the watchdog of a run that has just been killed. */
void clean_killed_run(const char *token);

/* Notes that a group is to outlast the run that installs it, until `linetrace clean`. */
bool clean_remember_group(const char *group, GError **error);

struct clean_options {
	bool installed;	   /* also what `probes --install` left */
	const char *group; /* of that, this group alone */
	bool list_only;
};

/* Adds to `found` a line on each thing. It goes on after a failure, and reports the first. */
bool clean_leftovers(const struct clean_options *options, GPtrArray *found, GError **error);
