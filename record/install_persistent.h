/* Probes for another tracer to record: `linetrace probes` prints them, or installs them to stay. */
#pragma once

#include "record/install.h"

/* The definition of each site that can be probed, a line each, for kprobe_events or uprobe_events.
 */
GString *probes_format_definitions(const struct map *map, const char *group, GError **error);

/*
 * Installs the map, turned off, in `group`, which must be empty. session_end_keeping() then leaves
 * the group in place until `linetrace clean`.
 */
struct probes *probes_install_persistent(struct session *session, struct map *map,
					 const char *group, unsigned int max_sites, GError **error);
