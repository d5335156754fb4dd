/* Applies probe_monitor.h to probes that write to a trace buffer, as in record and stream. */
#pragma once

#include "record/install.h"
#include "record/probe_monitor.h"

/* Call it once the probes are on in `instance`. It also watches the files that turn them off. */
struct probe_monitor *probes_monitor_new(const struct probes *probes, const struct map *map,
					 const struct scope_options *scope, const char *instance);

/* Logs each gap from number `first` on, and returns the number of gaps. */
unsigned int probes_monitor_warn(const GArray *gaps, unsigned int first);

/* At the end of the run, after a check: logs each probed program that never ran. */
void probes_monitor_warn_never_ran(const struct probe_monitor *monitor, const struct map *map);
