/*
 * Notices what makes armed probes miss hits without any error from the kernel: kprobes or ftrace
 * switched off, a module unloaded, a program replaced by a new file, a process that runs another
 * copy of it, or another tool writing to our control files. Create it once the probes are armed,
 * and check it before they are disarmed.
 */
#pragma once

#include "lib/map/map.h"
#include "record/host/module_gate.h"
#include "record/scope.h"

/* Sites that may have been hit unseen, any number of times. */
struct probe_gap {
	char *reason;	 /* a clause, like "module tun was unloaded during the run" */
	bool *sites;	 /* for each of the map's sites, whether it is affected */
	bool overcounts; /* the hits that were seen may also include tasks out of scope */
};

/* Adds a gap that affects no site yet, or gives the one that has this reason already. */
struct probe_gap *probe_gaps_add(GArray *gaps, const struct map *map, const char *reason);

/* The map must outlive it. So must the gate, which may be NULL, if it is to be checked. */
struct probe_monitor *probe_monitor_new(const struct map *map, const struct scope_options *scope,
					struct module_gate *gate);
void probe_monitor_free(struct probe_monitor *monitor);

typedef struct probe_monitor ProbeMonitor;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProbeMonitor, probe_monitor_free)

/* A tracefs file, named as for tracefs.h, that the run itself will not write while it is watched.
 */
struct monitored_file {
	const char *instance, *file;
	const GArray *sites; /* of uint32_t: those that depend on it, or NULL for all */
	bool limits_scope;   /* it is a filter, so a write can also let in hits */
};

/* From now on, a write to the file is a gap. `sites` must outlive the monitor. */
void probe_monitor_watch_file(struct probe_monitor *monitor, const struct monitored_file *file);

/* Stops watching the files that were given this array of sites. Earlier writes remain gaps. */
void probe_monitor_unwatch(struct probe_monitor *monitor, const GArray *sites);

/* The gaps so far, as struct probe_gap. The monitor owns the array; the caller may add to it. */
GArray *probe_monitor_check(struct probe_monitor *monitor);

/*
 * Whether the map's object is a program or library that no task in scope had mapped at the start,
 * and that nothing had opened by the latest check; or a module that was never loaded.
 */
bool probe_monitor_never_ran(const struct probe_monitor *monitor, uint32_t object);
