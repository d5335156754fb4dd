#include "record/install_monitor.h"

#include "lib/util/log.h"

struct probe_monitor *probes_monitor_new(const struct probes *probes, const struct map *map,
					 const struct scope_options *scope, const char *instance)
{
	struct module_gate *gate = session_module_gate(probes->session);
	struct probe_monitor *monitor = probe_monitor_new(map, scope, gate);
	g_autofree char *group = g_strdup_printf("events/%s/enable", probes->group);
	const char *files[] = { "events/enable", group };

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		probe_monitor_watch_file(monitor, &(struct monitored_file){ .instance = instance,
									    .file = files[i] });
	for (unsigned int i = 0; i < probes->events->len; i++) {
		const struct definition_event *event = probes->events->pdata[i];
		g_autofree char *file =
			g_strdup_printf("events/%s/%s/enable", probes->group, event->name.text);

		/* The gate writes to this one. */
		if (module_gate_has(gate, definition_event_object(map, event)))
			continue;
		probe_monitor_watch_file(monitor,
					 &(struct monitored_file){ .instance = instance,
								   .file = file,
								   .sites = event->sites });
	}
	return monitor;
}

unsigned int probes_monitor_warn(const GArray *gaps, unsigned int first)
{
	for (unsigned int i = first; i < gaps->len; i++)
		log_notice("hits may be missing: %s",
			   g_array_index(gaps, struct probe_gap, i).reason);
	return gaps->len;
}

void probes_monitor_warn_never_ran(const struct probe_monitor *monitor, const struct map *map)
{
	for (uint32_t i = 0; i < map->objects->len; i++)
		if (probe_monitor_never_ran(monitor, i))
			log_notice(
				"%s never ran: no task in scope executed or loaded that file\n"
				"  another copy of it has no probes; give -x the path of the one that runs",
				map_object(map, i)->path);
}
